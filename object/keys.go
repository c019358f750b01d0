package object

import "strings"

// KeyFormat is how a bucket spells the _id of its documents.
type KeyFormat string

// The key formats. V0 interleaves masters and versions; V1 lists them apart,
// and has no master while an object's newest version is a delete marker.
const (
	V0 KeyFormat = "v0"
	V1 KeyFormat = "v1"
)

const (
	versionSeparator = "\x00"
	masterPrefix     = "\x7fM"
	versionPrefix    = "\x7fV"
)

// DocumentID returns the _id of a version, or of the master if versionID is "".
func (f KeyFormat) DocumentID(name, versionID string) string {
	switch {
	case f == V1 && versionID == "":
		return masterPrefix + name
	case f == V1:
		return versionPrefix + name + versionSeparator + versionID
	case versionID == "":
		return name
	default:
		return name + versionSeparator + versionID
	}
}

// ParseDocumentID undoes DocumentID. It is false for an _id that is neither a
// master's nor a version's.
func (f KeyFormat) ParseDocumentID(id string) (name, versionID string, ok bool) {
	key := id
	if f == V1 {
		if key, ok = cutV1Prefix(id); !ok {
			return "", "", false
		}
	}
	name, versionID, isVersion := strings.Cut(key, versionSeparator)
	ok = name != "" && isVersion == (versionID != "") && (f != V1 || isVersion == strings.HasPrefix(id, versionPrefix))
	return name, versionID, ok
}

func cutV1Prefix(id string) (key string, found bool) {
	if key, found = strings.CutPrefix(id, masterPrefix); found {
		return key, true
	}
	return strings.CutPrefix(id, versionPrefix)
}
