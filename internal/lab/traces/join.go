package traces

import "mongo-processor/internal/rawdoc"

// Join returns the traces one after another as a single one, so that they can
// share a database. Each bucket takes its trace's name as a suffix, such as
// "photos-suspended-v1". Names inside objects and settings stay as recorded.
func Join(traces ...Trace) Trace {
	joined, made := Trace{Name: "joined"}, Database{}
	for _, trace := range traces {
		for _, w := range trace.Writes {
			w = w.withSuffix("-" + trace.Name)
			// Every recording starts by making what all buckets share.
			if w.Op == Create && made[w.Collection] != nil || w.Op == Insert && made[w.Collection][w.ID] != nil {
				continue
			}
			made.Apply(w)
			joined.Writes = append(joined.Writes, w)
		}
	}
	return joined
}

// withSuffix renames the bucket that the write is about.
func (w Write) withSuffix(suffix string) Write {
	if w.Collection != metastore && w.Collection != usersBucket {
		w.Collection += suffix
		return w
	}
	if w.ID == "" || w.ID == usersRecord {
		return w
	}
	w.ID += suffix
	if w.Document != nil {
		w.Document = withField(w.Document, "_id", rawdoc.String(w.ID))
	}
	if w.Document != nil && w.Collection == metastore {
		w.Document = withField(w.Document, "value.name", rawdoc.String(w.ID))
		if w.Op == Update {
			w.Set = withField(w.Set, "value.name", rawdoc.String(w.ID))
		}
	}
	return w
}
