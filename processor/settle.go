package processor

import (
	"bytes"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/object"
)

// occasion is the kind of step that settles a master.
type occasion int

const (
	// afterPut replaces an unversioned master: a real version supersedes it.
	afterPut occasion = iota
	afterDelete
	afterRewrite
)

var removedOrigin = object.Field{Name: "originOp", Value: rawdoc.String("s3:ObjectRemoved:Delete")}

// settle brings the master into line with the newest version document. It runs
// whatever the step's outcome, so that a replay heals a half-finished write.
func (v *view) settle(after occasion) {
	if current := v.get(master); current != nil {
		own := current.VersionID()
		if own == "" && after != afterPut {
			return
		}
		if newestID, newest := v.newest(); newest == nil || own != "" && own < newestID {
			return
		}
		v.keepAsVersion()
	}
	v.follow(after)
}

// follow makes the master what the version documents alone say it is.
func (v *view) follow(after occasion) {
	newestID, newest := v.newest()
	if newest == nil || newest.IsDeleteMarker() && v.bucket.Format == object.V1 {
		v.set(Change{VersionID: master})
		return
	}
	current, promoted := v.get(master), true
	if current != nil && current.VersionID() == newest.VersionID() {
		if isCopy(current, newest) {
			return
		}
		promoted = false
	}
	copied := newest
	if promoted && after == afterDelete {
		copied = newest.With(removedOrigin)
	}
	v.set(Change{VersionID: master, After: copied, CopyOf: &Document{ID: v.id(newestID), Value: newest}})
}

// isCopy reports whether a master differs from a version in originOp at most.
func isCopy(current, version *object.Metadata) bool {
	if bytes.Equal(current.BSON(), version.BSON()) {
		return true
	}
	changed := rawdoc.ChangedFields(current.BSON(), version.BSON())
	return len(changed) == 0 || len(changed) == 1 && changed[0] == removedOrigin.Name
}
