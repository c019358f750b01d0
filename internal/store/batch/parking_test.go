package batch_test

import (
	"bytes"
	"slices"
	"testing"

	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/parked"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// spoilt is a put that is parked, though its address can be read.
func (b bucket) spoilt(name string, n int) []byte {
	return bytes.Replace(b.version(name, n).Put(), []byte(`"tags":{}`), []byte(`"tags":7`), 1)
}

func (r *rig) lastParked() *parked.Entry {
	entries := r.parked()
	return entries[len(entries)-1]
}

func TestALaterEntrySupersedesAParkedOneThatCouldUndoIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	b, other := r.addBucket("photos", object.V1), r.addBucket("other", object.V1)
	for _, c := range []struct {
		name    string
		version int
		later   string
		state   parked.State
	}{
		{"a put of its version", 1, "tag1", parked.Superseded},
		{"a delete that finds nothing", 1, "del1", parked.Superseded},
		{"an overwrite", 0, "put0", parked.Superseded},
		{"a version over an unversioned object", 0, "put1", parked.Superseded},
		{"an unversioned object over a version", 1, "put0", parked.Superseded},
		{"not another version", 1, "put2", parked.Parked},
	} {
		r.run(c.name, func(t *testing.T, r *rig) {
			r.apply(b.spoilt(c.name, c.version))
			r.apply(slices.Concat(other.entries(c.name, c.later), b.entries("another name", c.later))...)
			want(t, "after entries for other objects", r.lastParked().State, parked.Parked)
			r.apply(b.entries(c.name, c.later)...)
			want(t, "after a later batch", r.lastParked().State, c.state)

			r.apply(append([][]byte{b.spoilt(c.name+"2", c.version)}, b.entries(c.name+"2", c.later)...)...)
			want(t, "after the same batch", r.lastParked().State, c.state)
			r.apply(append(b.entries(c.name+"3", c.later), b.spoilt(c.name+"3", c.version))...)
			want(t, "after an earlier entry", r.lastParked().State, parked.Parked)
		})
	}
	r.run("so that a replay which read it before does nothing", func(t *testing.T, r *rig) {
		r.apply(b.spoilt("replayed", 1))
		replay := batch.Retry(&processor.Processor{}, r.lastParked(), b.version("replayed", 1).Put())
		r.apply(b.entries("replayed", "del1")...)
		_, err := r.writer.ApplyAll(t.Context(), []*batch.Item{replay})
		wantError(t, err, parked.ErrChanged)
		r.wantMaster(b, "replayed", "none")
	})
}

func TestIfParkingFailsNothingOfTheBatchIsKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	b := r.addBucket("photos", object.V1)
	from, items := r.claim(r.writer), r.items(b.version("a", 1).Put(), b.spoilt("b", 1))
	// Even the code of a refused document is no fault of an entry there.
	fail := r.db.FailPoint(t, testenv.Failure{Commands: []string{"update"}, Namespace: r.db.Name + ".__processor_parked", ErrorCode: 10334})
	if _, err := r.attempt(r.writer, from, items); err == nil {
		t.Fatal("the batch was committed")
	}
	fail.Off()
	want(t, "the checkpoint", r.checkpoint().Next, 0)
	want(t, "documents", r.count(b.name), 0)

	_, err := r.attempt(r.writer, from, items)
	r.check(err)
	want(t, "parked entries", len(r.parked()), 1)
	r.wantMaster(b, "a", "put1")
}

func TestNamesAndFieldsStayTextWhateverTheySpell(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	names := []string{
		"$gt", "$$ROOT", "$_id", `{"$ne":null}`, "a", "a\x01", "a\x01b", "a.b", "^a.*", "\x7fMa", "\x7fVa", "\x01", " ", "é", "e\u0301",
		"\uffff", "\U0010ffff", "a\n\x1b[2J", "A", "turn",
	}
	for _, b := range r.everyKindOfBucket() {
		var puts, deletes [][]byte
		for _, name := range names {
			// So many versions send the reads through both kinds of query.
			for n := 1; n <= 30; n++ {
				puts = append(puts, bytes.Replace(b.version(name, n).Put(), []byte(`"tags":`), []byte(`"$set":{"$ref":1},"a.b":"$key","tags":`), 1))
			}
			deletes = append(deletes, b.version(name, 30).Delete())
		}
		r.apply(puts...)
		sent := r.commands(func() { r.apply(deletes...) })
		want(t, "the ranges were probed", slices.Contains(sent, "aggregate"), true)
		for _, name := range names {
			r.wantMaster(b, name, "put29")
			want(t, "a field with a dot", r.stored(b, name, 0).Text("a.b"), "$key")
		}
		want(t, "documents in "+b.name, r.count(b.name), 30*len(names))
	}
	want(t, "parked entries", len(r.parked()), 0)
}
