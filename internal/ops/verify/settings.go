package verify

import (
	"cmp"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
)

// settings are the fields of a bucket's record that decide who may read and
// what is kept, sorted. The others may be each site's own.
var settings = []struct {
	field string
	same  func(a, b bson.RawValue) bool
}{
	{"acl", sameACL},
	{"bucketPolicy", sameOrUnset},
	{"objectLockConfiguration", sameOrUnset},
	{"objectLockEnabled", sameOrUnset},
	{"owner", sameOrUnset},
	{"serverSideEncryption", func(a, b bson.RawValue) bool { return encryptionOf(a) == encryptionOf(b) }},
	{"versioningConfiguration", func(a, b bson.RawValue) bool { return versioningOf(a) == versioningOf(b) }},
}

// differingSettings names the settings in which two records of __metastore differ.
func differingSettings(source, stored bson.Raw) (fields []string) {
	a, b := rawdoc.Get(source, "value"), rawdoc.Get(stored, "value")
	for _, s := range settings {
		if !s.same(rawdoc.Member(a, s.field), rawdoc.Member(b, s.field)) {
			fields = append(fields, s.field)
		}
	}
	return fields
}

func sameOrUnset(a, b bson.RawValue) bool {
	return rawdoc.Equal(a, b) || !rawdoc.IsSet(a) && !rawdoc.IsSet(b)
}

func textOf(setting bson.RawValue, name string) string {
	return rawdoc.Text(rawdoc.Member(setting, name))
}

func sameACL(a, b bson.RawValue) bool { return slices.Equal(grantsOf(a), grantsOf(b)) }

// grantsOf lists what an ACL allows, sorted. A private bucket has none.
func grantsOf(acl bson.RawValue) (grants []string) {
	if canned := textOf(acl, "Canned"); canned != "" && canned != "private" {
		grants = append(grants, canned)
	}
	for _, permission := range []string{"FULL_CONTROL", "WRITE", "WRITE_ACP", "READ", "READ_ACP"} {
		for _, grantee := range rawdoc.Items(rawdoc.Member(acl, permission)) {
			grants = append(grants, permission+" "+rawdoc.Format(grantee))
		}
	}
	slices.Sort(grants)
	return slices.Compact(grants)
}

type versioning struct{ status, mfaDelete string }

func versioningOf(setting bson.RawValue) versioning {
	return versioning{textOf(setting, "Status"), cmp.Or(textOf(setting, "MfaDelete"), "Disabled")}
}

// encryption leaves out masterKeyId, which each site's key service makes for
// itself and no S3 call can set. An object names its own key.
type encryption struct{ algorithm, chosenKey string }

func encryptionOf(setting bson.RawValue) encryption {
	// CloudServer turns the default off by this flag, and leaves the rest behind.
	if mandatory, isStated := rawdoc.Member(setting, "mandatory").BooleanOK(); isStated && !mandatory {
		return encryption{}
	}
	return encryption{textOf(setting, "algorithm"), textOf(setting, "configuredMasterKeyId")}
}
