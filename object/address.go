package object

import "slices"

// Address says which documents of one object an entry is about.
type Address struct {
	// Bucket and Name are empty where they could not be read.
	Bucket, Name string
	// VersionIDs holds "" for the master. With none, it could be any document
	// of the object.
	VersionIDs []string
}

// Address returns every document that the entry names, whichever of them a
// mode would choose.
func (e *Entry) Address() Address {
	ids := []string{e.KeyVersion}
	if !e.IsDelete() {
		ids[0] = e.OwnVersionID()
		for _, id := range [...]string{e.KeyVersion, e.Metadata.versionID} {
			if id != "" && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
	}
	return Address{Bucket: e.Bucket, Name: e.Name, VersionIDs: ids}
}

// Overlaps reports whether two addresses may share a document.
func (a Address) Overlaps(b Address) bool {
	if a.Name == "" || a.Bucket != b.Bucket || a.Name != b.Name {
		return false
	}
	return len(a.VersionIDs) == 0 || len(b.VersionIDs) == 0 ||
		slices.ContainsFunc(a.VersionIDs, func(id string) bool { return slices.Contains(b.VersionIDs, id) })
}
