package batch_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/store/parked"
	"mongo-processor/object"
)

// forbidTags gives the bucket a validator that refuses what the word "tag" of a story stores.
func (r *rig) forbidTags(b bucket) {
	r.t.Helper()
	r.check(r.sink.Create(r.t.Context(), b.name))
	r.check(r.db.DB.RunCommand(r.t.Context(), bson.D{
		{Key: "collMod", Value: b.name}, {Key: "validator", Value: bson.M{"value.tags.colour": bson.M{"$exists": false}}},
	}).Err())
}

// wantRefused applies the values, of which those at the indexes, and no others, must be parked for the reason.
func (r *rig) wantRefused(values [][]byte, reason string, indexes ...int) {
	r.t.Helper()
	items, earlier := r.items(values...), len(r.parked())
	r.applyBy(r.writer, items)
	var got []int
	for _, entry := range r.parked()[earlier:] {
		got = append(got, int(entry.Offset-items[0].Record.Offset))
		if entry.Cause != parked.Refused || !strings.Contains(entry.Error, reason) {
			r.t.Errorf("parked as %s with %q, want refused with %q", entry.Cause, entry.Error, reason)
		}
	}
	if !slices.Equal(got, indexes) {
		r.t.Errorf("entries %v were parked, want %v", got, indexes)
	}
}

func TestARefusedDocumentParksItsEntryAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	plain, followed := r.addBucket("plain", object.V1), r.addBucket("followed", object.V1, replication)
	r.forbidTags(plain)
	r.forbidTags(followed)
	const validator = `value.tags.colour`

	r.run("among inserts, replacements and deletes", func(_ *testing.T, r *rig) {
		b := plain
		r.apply(slices.Concat(b.entries("a", "put1"), b.entries("b", "put1"))...)
		r.wantRefused(slices.Concat(b.entries("a", "put2"), b.entries("c", "tag1"), b.entries("b", "del1")), validator, 1)
		r.wantMaster(b, "a", "put2")
		r.wantMaster(b, "b", "none")
		r.wantMaster(b, "c", "none")
	})
	r.run("in a bulkWrite", func(t *testing.T, r *rig) {
		b := followed
		story := b.entries("a", "put1 put2 put3 put4 put5 put6 put7 put8 put9 tag10 put11 put12")
		sent := r.commands(func() { r.wantRefused(story, validator, 9) })
		want(t, "bulkWrite was used", slices.Contains(sent, "bulkWrite"), true)
		want(t, "documents", r.count(b.name), 12)
	})
	r.run("when its write was folded with others", func(_ *testing.T, r *rig) {
		b := plain
		r.wantRefused(b.entries("folded", "put1 put2 tag2 put2 tag2 put1"), validator, 2, 4)
		r.wantMaster(b, "folded", "put2")
	})
	r.run("when there are many", func(t *testing.T, r *rig) {
		b, before := plain, r.count(plain.name)
		var values [][]byte
		var bad []int
		for i := range 90 {
			story := "put1"
			if i%3 == 0 || i > 70 {
				story, bad = "tag1", append(bad, i)
			}
			values = append(values, b.entries(fmt.Sprint("many", i), story)...)
		}
		r.wantRefused(values, validator, bad...)
		want(t, "documents", r.count(b.name)-before, 2*(90-len(bad)))
	})
	r.run("for its size", func(_ *testing.T, r *rig) {
		b := plain
		// A number takes two bytes as JSON and a dozen in a BSON array.
		huge := bytes.Replace(b.version("huge", 0).Put(), []byte(`"tags":`), []byte(`"n":[`+strings.Repeat("0,", 1_500_000)+`0],"tags":`), 1)
		r.wantRefused([][]byte{huge, b.version("small", 1).Put()}, "over the limit", 0)
		r.wantMaster(b, "small", "put1")
	})
	r.run("for a bucket name that is too long for a namespace", func(_ *testing.T, r *rig) {
		long := r.addRecord(strings.Repeat("b", 250), object.V1)
		r.wantRefused(slices.Concat(long.entries("a", "put1"), plain.entries("short", "put1"), long.entries("b", "put1")), "namespace", 0, 2)
		r.wantMaster(plain, "short", "put1")
	})
}

func TestAUniqueIndexRefusesWhatItWouldHaveOneEntryAtATime(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	b := r.addBucket("photos", object.V1)
	_, err := r.db.DB.Collection(b.name).Indexes().CreateOne(t.Context(),
		mongo.IndexModel{Keys: bson.M{"value.x-amz-meta-note": 1}, Options: options.Index().SetUnique(true)})
	r.check(err)
	noted := func(name, note string) []byte { return sample.Object{Bucket: b.name, Name: name, Note: note}.Put() }

	r.wantRefused([][]byte{noted("z", "one"), noted("a", "one")}, "duplicate key", 1)
	r.wantRefused([][]byte{b.version("z", 0).Delete(), noted("b", "one")}, "")
	// MongoDB quotes the value, which must not make it look like a race for an _id.
	r.wantRefused([][]byte{noted("c", " index: _id_ dup key: "), noted("d", " index: _id_ dup key: ")}, "duplicate key", 1)
	want(t, "documents", r.count(b.name), 2)
}

func TestAMasterOlderThanTheValidatorCostsNoEntryForAnotherVersion(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, testenv.WithAuth(t)) // whose user may not skip a validator
	b := r.addBucket("photos", object.V1)
	r.apply(slices.Concat(b.entries("a", "put1 put2 tag4"), b.entries("b", "tag1 mark2"))...)
	r.forbidTags(b)
	r.wantRefused(b.entries("a", "del1"), "")
	r.wantRefused(slices.Concat(b.entries("a", "del2 put3"), b.entries("b", "del1")), "")
	r.wantMaster(b, "a", "tag4")
	want(t, "documents", r.count(b.name), 4)
}
