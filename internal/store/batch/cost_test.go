package batch_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/store/sink"
	"mongo-processor/object"
)

func TestABatchTakesTheSameRoundTripsWhateverItsSize(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	plain, followed := r.addBucket("plain", object.V1), r.addBucket("followed", object.V1, sample.Notifications)
	r.apply(plain.version("a", 1).Put(), followed.version("a", 1).Put())
	const churn = "put3 tag1 del2 del3 mark4"
	// In order, since a parked entry gives every later batch more to look up.
	for _, c := range []struct {
		name, stored, story string
		bucket              bucket
		spoils              bool
		trips               int
	}{
		{"new objects", "", "put1", plain, false, 10},
		{"new objects in a followed bucket", "", "put1", followed, false, 10},
		{"churn", "put1 put2", churn, plain, false, 11},
		{"churn in a followed bucket", "put1 put2", churn, followed, false, 9},
		{"parked and superseded entries", "", "put1", plain, true, 13},
	} {
		r.run(c.name, func(t *testing.T, r *rig) {
			if c.spoils {
				r.apply(c.bucket.spoilt("earlier", 1))
			}
			for _, size := range []int{10, 1000} {
				var stored, values [][]byte
				for len(values) < size {
					name := fmt.Sprint(c.name, size, "/", len(values))
					if c.spoils {
						values = append(values, c.bucket.spoilt(name, 1))
					}
					stored, values = append(stored, c.bucket.entries(name, c.stored)...), append(values, c.bucket.entries(name, c.story)...)
				}
				r.apply(stored...)
				from := r.claim(r.writer)
				sent := r.commands(func() {
					_, err := r.attempt(r.writer, from, r.items(values...))
					r.check(err)
				})
				if len(sent) != c.trips {
					t.Errorf("%d entries took %d round trips, want %d: %v", size, len(sent), c.trips, sent)
				}
			}
		})
	}
}

func TestABatchOverManyBucketsTakesFewRoundTrips(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var buckets []bucket
	var values [][]byte
	for i := range 51 {
		b := r.addBucket(fmt.Sprint("bucket-", i), object.V1)
		buckets, values = append(buckets, b), append(values, b.entries("a", "put1 put2")...)
	}
	// One has more versions than a join takes, and is read again.
	r.seedVersions(buckets[0], "deep", 200, 0, "")
	values = append(values, buckets[0].version("deep", 200).Delete())
	sent := strings.Join(r.commands(func() { r.apply(values...) }), " ")
	want(t, "joins", strings.Count(sent, "aggregate"), 1)
	want(t, "write commands", strings.Count(sent, "bulkWrite"), 2)
	r.wantMaster(buckets[0], "deep", "put199")
	for _, b := range buckets[1:] {
		want(t, "documents of "+b.name, r.count(b.name), 3)
		r.wantMaster(b, "a", "put2")
	}

	r.db.FailPoint(t, testenv.Failure{Commands: []string{"aggregate"}, ErrorCode: 28769}) // no joins of sharded collections
	want(t, "outcomes", r.apply(values[:4]...), "duplicate duplicate duplicate duplicate")
}

// seedVersions stores versions 1 to count of an object, and its master. The newest few are flagged as deleted.
func (r *rig) seedVersions(b bucket, name string, count, flagged int, note string) {
	r.t.Helper()
	document := func(id string, n int) bson.M {
		return bson.M{"_id": id, "value": bson.M{"versionId": sample.VersionID(n), "deleted": n > count-flagged, "note": note}}
	}
	documents := []bson.M{document(b.id(name, 0), count-flagged)}
	for n := 1; n <= count; n++ {
		documents = append(documents, document(b.id(name, n), n))
	}
	_, err := r.db.DB.Collection(b.name).InsertMany(r.t.Context(), documents)
	r.check(err)
}

type profile struct {
	Plan     string `bson:"planSummary"`
	Keys     int    `bson:"keysExamined"`
	Examined int    `bson:"docsExamined"`
	Returned int    `bson:"nreturned"`
	Sorted   bool   `bson:"hasSortStage"`
}

// profile returns MongoDB's own account of what work did in a bucket.
func (r *rig) profile(b bucket, work func()) []profile {
	r.t.Helper()
	ctx, log := r.t.Context(), r.db.DB.Collection("system.profile")
	r.check(r.db.DB.RunCommand(ctx, bson.D{{Key: "profile", Value: 2}}).Err())
	work()
	r.check(r.db.DB.RunCommand(ctx, bson.D{{Key: "profile", Value: 0}}).Err())
	operations, err := sink.All[profile](ctx, log, bson.D{{Key: "ns", Value: r.db.Name + "." + b.name}})
	r.check(err)
	r.check(log.Drop(ctx))
	if len(operations) == 0 {
		r.t.Fatal("the profiler saw nothing")
	}
	return operations
}

func TestAnObjectWithThousandsOfVersionsIsNeverReadWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, b := range []bucket{r.addBucket("v0", object.V0), r.addBucket("v1", object.V1)} {
		stories := []struct{ name, story, master string }{
			{"a", "del2000", "put1999"},
			{"b", "del2000 del1999 del1998", "put1997"},
			{"c", "put2001 del7", "put2001"},
			{"d", "tag5", "put2000"},
			{"e", "mark2001 del2001", "put2000"},
		}
		var values [][]byte
		for _, s := range stories {
			r.seedVersions(b, s.name, 2000, 0, "")
			values = append(values, b.entries(s.name, s.story)...)
		}
		r.seedVersions(b, "flagged", 2000, 20, "")
		values = slices.Concat(values, b.entries("flagged", "del1980"), b.entries("new", "put1"))

		examined := 0
		for _, operation := range r.profile(b, func() { r.apply(values...) }) {
			examined += max(operation.Keys, operation.Examined)
			// A probe starts from any one document, which shows as a collection scan.
			if operation.Sorted || operation.Plan == "COLLSCAN" && operation.Examined > operation.Returned+1 {
				t.Errorf("%s: an operation sorted or scanned: %+v", b.name, operation)
			}
		}
		if examined > 1000 {
			t.Errorf("%s: MongoDB examined %d documents", b.name, examined)
		}
		for _, s := range stories {
			r.wantMaster(b, s.name, s.master)
		}
		r.wantMaster(b, "flagged", "put1979")
		r.wantMaster(b, "new", "put1")
		want(t, "a retagged old version", describe(r.stored(b, "d", 5)), "tag5")
		want(t, "a deleted old version", describe(r.stored(b, "c", 7)), "none")
	}
}

func TestManyVersionsAreStillReadWhereATransactionCannotJoin(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	b, names := r.addBucket("photos", object.V1), []string{"a", "b", "c", "d", "e", "f"}
	var deletes [][]byte
	for _, name := range names {
		r.seedVersions(b, name, 200, 0, "")
		deletes = append(deletes, b.version(name, 200).Delete())
	}
	const shardedJoin = 28769
	fail := r.db.FailPoint(t, testenv.Failure{Commands: []string{"aggregate"}, ErrorCode: shardedJoin})
	r.apply(deletes...)
	want(t, "attempts to join", fail.Hits(), 1)
	for _, name := range names {
		r.wantMaster(b, name, "put199")
	}
}

func TestABatchThatNamesVeryLargeDocumentsShrinks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	b := r.addBucket("photos", object.V1)
	r.seedVersions(b, "a", 30, 0, strings.Repeat("x", 2<<20))
	items := r.items(b.entries("a", "del30 del29")...)
	_, err := r.attempt(r.writer, r.claim(r.writer), items)
	wantError(t, err, sink.ErrTooLarge)

	// A batch of one cannot shrink, so it must stop reading versions that it does not need.
	sent := r.commands(func() { want(t, "outcomes", r.applyBy(r.writer, items[:1]), "deleted") })
	want(t, "further replies were fetched", slices.Contains(sent, "getMore"), false)
	want(t, "outcomes", r.apply(b.entries("a", "del29 del28")...), "deleted deleted")
	want(t, "the master", rawdoc.Text(r.stored(b, "a", 0).Get("versionId")), sample.VersionID(27))
}

func TestATransactionTooLargeForTheCacheIsSplitAndParksNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	b := r.addBucket("photos", object.V1)
	r.db.FailPoint(t, testenv.Failure{Commands: []string{"insert"}, ErrorCode: 388, Times: 1})
	sent := r.commands(func() { r.apply(b.entries("a", "put1 put2 put3 put4")...) })
	want(t, "transactions", strings.Count(strings.Join(sent, " "), "commitTransaction"), 2)
	want(t, "documents", r.count(b.name), 5)
	want(t, "parked entries", len(r.parked()), 0)
}

func TestAJoinWhoseReplyIsTooLargeShrinksItsBatch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	values := slices.Concat(r.addBucket("photos", object.V1).entries("a", "put1"), r.addBucket("videos", object.V1).entries("a", "put1"))
	// MongoDB 8.0's codes for a reply over 16 MiB, for one bucket's part over 100 MiB, and for a reply over 125 MiB.
	for _, code := range []int{10334, 4568, 13548} {
		r.db.FailPoint(t, testenv.Failure{Commands: []string{"aggregate"}, ErrorCode: code, Times: 1})
		_, err := r.attempt(r.writer, r.claim(r.writer), r.items(values...))
		wantError(t, err, sink.ErrTooLarge)
	}
}
