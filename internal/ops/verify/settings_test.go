package verify

import (
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
)

func TestOnlySettingsThatDecideWhoMayReadAndWhatIsKeptDiffer(t *testing.T) {
	for _, test := range []struct{ source, sink, want string }{
		{`"owner":"a"`, `"owner":"b"`, "owner"},
		{`"ownerDisplayName":"a","uid":"1","locationConstraint":"x","lifecycleConfiguration":{"rules":[1]},"tags":[1]`, `"cors":[1],"replicationConfiguration":{"role":"r"}`, ""},
		{`"acl":{"Canned":"private","READ":[]},"bucketPolicy":null,"objectLockEnabled":false,"serverSideEncryption":null,"versioningConfiguration":null`, ``, ""},
		{`"acl":{"Canned":"private"}`, `"acl":{"Canned":"public-read"}`, "acl"},
		{`"acl":{"READ":["a","b"]}`, `"acl":{"READ":["b","a"]}`, ""},
		{`"acl":{"READ":["a"]}`, `"acl":{"WRITE":["a"]}`, "acl"},
		{`"bucketPolicy":{"Statement":[{"Effect":"Deny"}]}`, `"bucketPolicy":{"Statement":[{"Effect":"Allow"}]}`, "bucketPolicy"},
		{`"bucketPolicy":{"Version":"1","Id":"x"}`, `"bucketPolicy":{"Id":"x","Version":"1"}`, ""},
		{`"versioningConfiguration":{"Status":"Enabled"}`, `"versioningConfiguration":{"Status":"Enabled","MfaDelete":"Disabled"}`, ""},
		{`"versioningConfiguration":{"Status":"Enabled"}`, `"versioningConfiguration":{"Status":"Suspended"}`, "versioningConfiguration"},
		{`"versioningConfiguration":{"Status":"Suspended"}`, ``, "versioningConfiguration"},
		{`"objectLockEnabled":true`, `"objectLockEnabled":false`, "objectLockEnabled"},
		{`"objectLockConfiguration":{"rule":{"days":30}}`, `"objectLockConfiguration":{"rule":{"days":1}}`, "objectLockConfiguration"},
		{`"serverSideEncryption":{"algorithm":"AES256","mandatory":true,"masterKeyId":"1"}`, `"serverSideEncryption":{"algorithm":"AES256","mandatory":true,"masterKeyId":"2"}`, ""},
		{`"serverSideEncryption":{"algorithm":"AES256","mandatory":false}`, ``, ""},
		{`"serverSideEncryption":{"algorithm":"AES256","mandatory":true}`, `"serverSideEncryption":{"algorithm":"AES256","mandatory":false}`, "serverSideEncryption"},
		{`"serverSideEncryption":{"algorithm":"aws:kms","configuredMasterKeyId":"a"}`, `"serverSideEncryption":{"algorithm":"aws:kms","configuredMasterKeyId":"b"}`, "serverSideEncryption"},
	} {
		record := func(members string) bson.Raw { return must(rawdoc.FromJSON([]byte(`{"value":{` + members + `}}`))) }
		want := slices.DeleteFunc([]string{test.want}, func(field string) bool { return field == "" })
		if got := differingSettings(record(test.source), record(test.sink)); !slices.Equal(got, want) {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
