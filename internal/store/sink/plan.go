package sink

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// write is one operation on one document of a bucket.
type write struct {
	bucket, id string
	// before is nil for an insert, and after for a delete.
	before, after *object.Metadata
	// first and last are the indexes of the results that it stands for.
	first, last int
	// collides marks a write that leaves the object as it is, and is made only for its lock.
	collides bool
}

type kind int

const (
	insertion kind = iota
	replacement
	deletion

	kinds = 3
)

func (w *write) kind() kind {
	switch {
	case w.before == nil:
		return insertion
	case w.after == nil:
		return deletion
	default:
		return replacement
	}
}

func (w *write) changesNothing() bool {
	return w.before == w.after || w.before != nil && w.after != nil && bytes.Equal(w.before.BSON(), w.after.BSON())
}

// plan is the writes that carry out a batch's results.
//
// Snapshot isolation lets two transactions each change a different version of
// one object and both commit, leaving a master that suits neither. So any two
// that change one object must really write one common document, and a
// transaction that copies a version to the master must collide with whoever
// changes that version, including services that know nothing of us.
//
// Where nobody follows each event, the master is that common document, and it
// and the copied version are rewritten if need be. That is free for the usual
// put, which writes both anyway. In a followed bucket a needless write would
// replicate or notify again, so a guard document of ours stands in for the
// master, and a copied version is looked at again after the commit.
type plan struct {
	// writes run in order.
	writes    []write
	guards    []bson.Raw
	unsettled []Object
}

// objectWrites is what a batch does to one object.
type objectWrites struct {
	bucket *object.Bucket
	name   string
	// each is every change in order, and final each document's net change.
	each, final []write
	// announces is true if some write must appear in the change stream.
	announces bool
	master    *object.Metadata
	// copied is the version that the master was last copied from, if it was.
	copied *processor.Document
}

// newPlan folds each document's changes into one where the change-stream rules
// allow it, unless unfolded. With concurrent, it adds the writes that make
// transactions collide.
func newPlan(results []processor.Result, unfolded, concurrent bool) *plan {
	p := &plan{writes: make([]write, 0, 2*len(results))} // the usual put writes a version and a master
	buckets := groupByObject(results)
	for _, name := range slices.Sorted(maps.Keys(buckets)) {
		var free, ordered, last []write
		for _, o := range buckets[name] {
			o.fold()
			if unfolded || o.announces || o.bucket.IsFollowed() {
				ordered = append(ordered, o.each...)
			} else {
				free = append(free, o.final...)
			}
			switch {
			case !concurrent || len(o.final) == 0:
			case o.bucket.IsFollowed():
				p.guards = append(p.guards, guardDocument(name+"/"+o.name))
				if o.copiesUnchangedVersion() {
					p.unsettled = append(p.unsettled, Object{Bucket: name, Name: o.name})
				}
			default:
				collisions := o.collisions()
				if unfolded || o.announces {
					last = append(last, collisions...)
				} else {
					free = append(free, collisions...)
				}
			}
		}
		slices.SortStableFunc(ordered, func(a, b write) int { return cmp.Compare(a.first, b.first) })
		p.writes = append(append(append(p.writes, ordered...), byKind(last)...), byKind(free)...)
	}
	return p
}

// byKind sorts writes into one run of each kind, in the order of the index.
func byKind(writes []write) []write {
	slices.SortFunc(writes, func(a, b write) int {
		return cmp.Or(cmp.Compare(a.kind(), b.kind()), strings.Compare(a.id, b.id))
	})
	return writes
}

func groupByObject(results []processor.Result) map[string][]*objectWrites {
	buckets := map[string][]*objectWrites{}
	objects := make(map[Object]*objectWrites, len(results))
	for i := range results {
		result := &results[i]
		if len(result.Changes) == 0 {
			continue
		}
		key := Object{Bucket: result.Bucket.Name, Name: result.Address.Name}
		o := objects[key]
		if o == nil {
			o = &objectWrites{bucket: result.Bucket, name: key.Name, each: make([]write, 0, len(result.Changes))}
			objects[key], buckets[key.Bucket] = o, append(buckets[key.Bucket], o)
		}
		o.master = result.Master
		for _, change := range result.Changes {
			o.each = append(o.each, write{bucket: key.Bucket, id: change.ID, before: change.Before, after: change.After, first: i, last: i})
			o.announces = o.announces || change.Announces
			if change.VersionID == "" {
				o.copied = change.CopyOf
			}
		}
	}
	return buckets
}

func (o *objectWrites) fold() {
	sorted := slices.Clone(o.each)
	slices.SortStableFunc(sorted, func(a, b write) int { return strings.Compare(a.id, b.id) })
	o.final = sorted[:0]
	for _, w := range sorted {
		if n := len(o.final); n > 0 && o.final[n-1].id == w.id {
			o.final[n-1].after, o.final[n-1].last = w.after, w.last
		} else {
			o.final = append(o.final, w)
		}
	}
	o.final = slices.DeleteFunc(o.final, func(w write) bool { return w.changesNothing() })
}

func (o *objectWrites) changes(id string) bool {
	return slices.ContainsFunc(o.final, func(w write) bool { return w.id == id })
}

func (o *objectWrites) masterID() string { return o.bucket.Format.DocumentID(o.name, "") }

func (o *objectWrites) copiesUnchangedVersion() bool {
	return o.copied != nil && o.master != nil && !o.changes(o.copied.ID)
}

// collisions returns writes that leave the object as it is, and lock its master
// and the version that the master was copied from.
func (o *objectWrites) collisions() []write {
	var writes []write
	cause := o.each[0].first
	add := func(id string, before, after *object.Metadata) {
		writes = append(writes, write{bucket: o.bucket.Name, id: id, before: before, after: after, first: cause, last: cause, collides: true})
	}
	switch id := o.masterID(); {
	case o.changes(id):
	case o.master != nil:
		add(id, o.master, reordered(o.master))
	default:
		// Flagged, so that it counts as absent for the instant that it is there.
		passing := o.likeliestValid().With(object.Field{Name: "deleted", Value: rawdoc.Bool(true)})
		add(id, nil, passing)
		add(id, passing, nil)
	}
	if o.copiesUnchangedVersion() {
		add(o.copied.ID, o.copied.Value, reordered(o.copied.Value))
	}
	return writes
}

// likeliestValid returns metadata of the object that a validator should accept:
// what the batch stores anyway, before what was stored under older rules.
func (o *objectWrites) likeliestValid() *object.Metadata {
	for _, w := range o.final {
		if w.after != nil {
			return w.after
		}
	}
	return o.final[0].before
}

// reordered returns m with its first field last. It means the same, but MongoDB
// takes it for a change, and a write that changes nothing collides with nothing.
func reordered(m *object.Metadata) *object.Metadata {
	for name, value := range rawdoc.Fields(m.BSON()) {
		return m.With(object.Field{Name: string(name)}).With(object.Field{Name: string(name), Value: value})
	}
	return m
}

func guardDocument(id string) bson.Raw {
	return rawdoc.Document(rawdoc.Field{Name: "_id", Value: rawdoc.String(id)}).Value
}
