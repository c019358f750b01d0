package traces

import (
	"slices"
	"strings"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/wire"
	"mongo-processor/object"
)

// Captured returns the values of the object entries that capture's rules make
// of the trace, for the buckets that exist at its end. It serves tests of the
// pipeline, which knows nothing of buckets that come and go.
func (t Trace) Captured() [][]byte {
	var entries []wire.Entry
	for _, w := range t.Writes {
		if w.Op == Drop {
			entries = slices.DeleteFunc(entries, func(e wire.Entry) bool { return e.Bucket == w.Collection })
		}
		name, versionID, isObject := w.Format.ParseDocumentID(w.ID)
		if !isObject || w.Format == "" || w.Collection == usersRecord || strings.HasPrefix(w.Collection, "mpuShadowBucket") {
			continue
		}
		e := wire.Entry{Type: wire.Del, Bucket: w.Collection, Key: object.V0.DocumentID(name, versionID)}
		if w.Op != Delete {
			m, err := object.NewMetadata(rawdoc.Get(w.Document, "value").Value)
			must(err)
			switch {
			case m.Live(versionID) == nil:
			case versionID == "" && m.VersionID() != "" && !m.IsNull():
				continue // a copy of a version
			default:
				e.Type, e.Document = wire.Put, m.BSON()
			}
		}
		entries = append(entries, e)
	}
	values := make([][]byte, len(entries))
	for i, e := range entries {
		var err error
		values[i], err = e.Append(nil)
		must(err)
	}
	return values
}
