package mode

import (
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/object"
)

// The words of replicationInfo.content.
const (
	contentData       = "DATA"
	contentMetadata   = "METADATA"
	contentMultipart  = "MPU"
	contentPutTags    = "PUT_TAGGING"
	contentDeleteTags = "DELETE_TAGGING"
)

// privateACL replaces the source's ACL, whose grantees may mean nothing here.
var privateACL = field("acl", rawdoc.Document(
	field("Canned", rawdoc.String("private")),
	field("FULL_CONTROL", rawdoc.Array()),
	field("WRITE_ACP", rawdoc.Array()),
	field("READ", rawdoc.Array()),
	field("READ_ACP", rawdoc.Array()),
))

func field(name string, value bson.RawValue) object.Field {
	return object.Field{Name: name, Value: value}
}

// newContent is what a first write brings.
func newContent(m *object.Metadata) Changed {
	content := make([]string, 0, 3)
	if size, _ := rawdoc.Number(m.Get("content-length")); size > 0 {
		content = append(content, contentData)
	}
	content = append(content, contentMetadata)
	if strings.Contains(m.Text("content-md5"), "-") {
		content = append(content, contentMultipart)
	}
	return Changed{content, "a first write"}
}

// changedTags is what a put brings to a stored document by its tags alone.
func changedTags(sent, stored *object.Metadata) Changed {
	switch tags := sent.Tags(); {
	case rawdoc.Equal(tags, stored.Tags()):
		return Changed{Reason: "tags unchanged"}
	case !rawdoc.IsSet(tags):
		return Changed{[]string{contentMetadata, contentDeleteTags}, "tags removed"}
	default:
		return Changed{[]string{contentMetadata, contentPutTags}, "tags changed"}
	}
}

// parts returns the list of data parts, or null if there are none.
func parts(m *object.Metadata) bson.RawValue {
	if location := m.Get("location"); location.Type == bson.TypeArray && rawdoc.IsSet(location) {
		return location
	}
	return rawdoc.Null
}
