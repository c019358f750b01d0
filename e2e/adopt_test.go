package e2e

import (
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/store/sink"
	"mongo-processor/object"
)

// fill gives a database a bucket of that incarnation, with unversioned objects.
func (c *captured) fill(db *testenv.Database, bucket, uid string, names ...string) {
	c.t.Helper()
	_, err := db.DB.Collection(sink.Metastore).InsertOne(c.t.Context(), sample.Bucket(bucket, object.V0, bson.E{Key: "uid", Value: uid}))
	c.check(err)
	for _, name := range names {
		_, err := db.DB.Collection(bucket).InsertOne(c.t.Context(), bson.M{"_id": name, "value": bson.M{"key": name, "content-length": 0}})
		c.check(err)
	}
}

func (c *captured) deleteAtProduction(bucket string) {
	c.t.Helper()
	c.check(c.production.DB.Collection(bucket).Drop(c.t.Context()))
	_, err := c.production.DB.Collection(sink.Metastore).DeleteOne(c.t.Context(), sink.ByID(bucket))
	c.check(err)
}

func TestAdoptingKeepsTheSitesObjectsAndLetsInThoseThatWaited(t *testing.T) {
	t.Parallel()
	c := newCaptured(t)
	for _, bucket := range []string{"photos", "reborn", "deleted"} {
		c.fill(c.db, bucket, "own", "mine")
		c.fill(c.production, bucket, "first", "a", "b", "c")
	}
	c.run(0, "capture", "--until-caught-up")
	c.deleteAtProduction("deleted")
	c.deleteAtProduction("reborn")
	c.fill(c.production, "reborn", "second", "d")
	c.run(0, "capture", "--until-caught-up")
	c.catchUp()
	wantCounts := func(want map[string]int) {
		t.Helper()
		for bucket, count := range want {
			if got := c.count(bucket); got != count {
				t.Errorf("%s holds %d documents, want %d", bucket, got, count)
			}
		}
	}
	wantText(t, c.run(3, "parked", "replay", "--bucket", "photos").Output(), "is this site's own", "parked replay --adopt --bucket")
	c.run(0, "parked", "replay", "--adopt", "--bucket", "photos", "--cause", "sites-own", "--dry-run")
	wantCounts(map[string]int{"photos": 1, "reborn": 1, "deleted": 1})

	// The command applies the entries that waited, if it has chosen them.
	wantText(t, c.run(0, "parked", "replay", "--adopt", "--bucket", "photos").Output(), "Applied 4 of 4")
	wantCounts(map[string]int{"photos": 4, "reborn": 1, "deleted": 1})

	// Else a worker does. Production's deletes are not made along the way.
	worker := c.start("run")
	c.run(3, "parked", "replay", "--adopt", "--cause", "sites-own")
	c.awaitCount("reborn", 2)
	stopCleanly(t, worker)
	if c.stored("reborn", "mine") == nil || c.stored("deleted", "mine") == nil {
		t.Fatal("the site's own objects are gone")
	}

	left := jsonLines[struct{ ID, Bucket, Error string }](t, c.run(0, "parked", "list", "--state", "parked", "--json").Stdout())
	if len(left) != 1 || left[0].Bucket != "deleted" || !strings.Contains(left[0].Error, "--adopt ID") {
		t.Fatalf("parked: %+v", left)
	}
	c.run(0, "parked", "replay", "--adopt", left[0].ID)
	wantCounts(map[string]int{"photos": 4, "reborn": 2, "deleted": 0})
}

func TestABucketThatProductionPutsBackIsParkedUntilARepairFetchesIt(t *testing.T) {
	t.Parallel()
	c := newCaptured(t)
	c.fill(c.production, "photos", "first", "a")
	c.run(0, "capture", "--until-caught-up")
	c.deleteAtProduction("photos")
	c.fill(c.production, "photos", "first", "a", "b")
	c.run(0, "capture", "--until-caught-up")
	c.catchUp()
	wantText(t, c.run(0, "parked", "list", "--cause", "unsent", "--json").Stdout(), "has put the same record back")

	c.run(0, "verify", "--repair", "--settle", "0", "--all")
	c.awaitCount("photos", 2)
	wantText(t, c.run(0, "parked", "list", "--state", "superseded", "--json").Stdout(), "has put the same record back")
}
