package traces

import (
	"fmt"
	"slices"
	"strings"
)

// Cut returns many copies of every trace for one database, each parted at another
// point into what comes before an instant and what comes after. One copy comes
// wholly after. The traces that delete buckets are cut at every write, each in
// buckets of its own. In the others each object is, under a name of its own: at
// every write, or for an object with more than limit, at so many spread over them.
func Cut(limit int) (before, after Trace) {
	var copies []Trace
	for _, trace := range All() {
		if !strings.HasPrefix(trace.Name, "buckets-") {
			copies = append(copies, trace.cutObjects(limit), trace.cutAt(0))
			continue
		}
		for at := len(trace.Writes); at >= 0; at-- {
			// The two formats share the cuts, but for the two ends.
			if at == 0 || at == len(trace.Writes) || (at%2 == 0) == strings.HasSuffix(trace.Name, "v0") {
				copies = append(copies, trace.cutAt(at))
			}
		}
	}
	for _, w := range Join(copies...).Writes {
		if w.late {
			after.Writes = append(after.Writes, w)
		} else {
			before.Writes = append(before.Writes, w)
		}
	}
	return before, after
}

func (t Trace) cutAt(at int) Trace {
	cut := Trace{Name: fmt.Sprintf("%s-at-%d", t.Name, at), Writes: slices.Clone(t.Writes)}
	for i := at; i < len(cut.Writes); i++ {
		cut.Writes[i].late = true
	}
	return cut
}

func (t Trace) cutObjects(limit int) Trace {
	type key struct{ bucket, name string }
	total, seen := map[key]int{}, map[key]int{}
	for _, w := range t.Writes {
		name, _ := w.Object()
		total[key{w.Collection, name}]++
	}
	cut := Trace{Name: t.Name}
	for _, w := range t.Writes {
		name, isObject := w.Object()
		if !isObject {
			cut.Writes = append(cut.Writes, w)
			continue
		}
		k := key{w.Collection, name}
		seen[k]++
		cuts := min(total[k], limit)
		for n := 1; n <= cuts; n++ {
			at := n * total[k] / cuts
			renamed := w.withName(fmt.Sprintf("%s at %d", name, at))
			renamed.late = seen[k] > at
			cut.Writes = append(cut.Writes, renamed)
		}
	}
	return cut
}

// withName moves the write to another object.
func (w Write) withName(name string) Write {
	_, version, _ := w.Format.ParseDocumentID(w.ID)
	w.ID = w.Format.DocumentID(name, version)
	if w.Document != nil {
		w.Document = with(w.Document, "_id", w.ID)
	}
	if w.Document.Lookup("value", "key").Type != 0 {
		w.Document = with(w.Document, "value.key", name)
	}
	if w.Set.Lookup("value", "key").Type != 0 {
		w.Set = with(w.Set, "value.key", name)
	}
	return w
}
