package mode

import (
	"bytes"
	"cmp"

	"mongo-processor/object"
)

// NameMirror is the name of Mirror.
const NameMirror = "mirror"

// Mirror stores each document exactly as production has it, for a site that
// reaches the same data under the same location names.
type Mirror struct{}

// StoresAsSent is true: metadata gets no defaults, and nothing is rebuilt or dropped.
func (Mirror) StoresAsSent() bool { return true }

// FollowsBuckets is true: production's buckets are created, changed and deleted here too.
func (Mirror) FollowsBuckets() bool { return true }

// ProtectsLocked is true: unless it is configured otherwise, locked versions stay.
func (Mirror) ProtectsLocked() bool { return true }

// PlaceholderDeletes is true: production deletes a null version that is the
// master by turning it into a placeholder, and no delete follows.
func (Mirror) PlaceholderDeletes() bool { return true }

// NeedsExisting is always true, to tell a duplicate.
func (Mirror) NeedsExisting(*object.Entry, *object.Bucket) bool { return true }

// ResolveVersionID takes the key's version, else a put's own address.
func (Mirror) ResolveVersionID(e *object.Entry) Target {
	return Target{VersionID: cmp.Or(e.KeyVersion, e.OwnVersionID())}
}

// ChangedContent counts any difference, even in a type or in the order of fields.
func (Mirror) ChangedContent(e *object.Entry, stored *object.Metadata) Changed {
	switch {
	case stored == nil:
		return newContent(e.Metadata)
	case bytes.Equal(e.Metadata.BSON(), stored.BSON()):
		return Changed{Reason: "nothing changed"}
	default:
		return Changed{[]string{contentMetadata}, "metadata changed"}
	}
}

// NewObject is what was sent.
func (m Mirror) NewObject(e *object.Entry, _ *object.Bucket) (*object.Metadata, string, error) {
	return e.Metadata, m.ResolveVersionID(e).VersionID, nil
}

// Merge is what was sent: every update is whole.
func (Mirror) Merge(e *object.Entry, _ *object.Metadata) *object.Metadata { return e.Metadata }

// ShouldDelete always agrees: production has the last word.
func (Mirror) ShouldDelete(*object.Entry, *object.Bucket, *object.Metadata) (bool, string, error) {
	return true, "", nil
}
