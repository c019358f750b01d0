package testenv

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/internal/lab/mongod"
)

// SmallOplog returns a database on a one-node replica set whose oplog LoseOplog can overrun in seconds.
func SmallOplog(t testing.TB) *Database {
	t.Helper()
	// The oplog is cut only behind a checkpoint, which is otherwise a minute away.
	return Dedicated(t, mongod.Options{Args: []string{"--oplogSize", "1", "--syncdelay", "1"}})
}

// LoseOplog writes to another database until the oplog holds nothing that it holds now.
func (d *Database) LoseOplog(t testing.TB) {
	t.Helper()
	ctx := requestContext(t)
	end := func(direction int) bson.Timestamp {
		var entry struct {
			At bson.Timestamp `bson:"ts"`
		}
		// A read can lose its place to the cut; the zero time then means "not yet".
		_ = d.DB.Client().Database("local").Collection("oplog.rs").
			FindOne(ctx, bson.D{}, options.FindOne().SetSort(bson.D{{Key: "$natural", Value: direction}})).Decode(&entry)
		return entry.At
	}
	newest, filler := end(-1), bson.D{{Key: "filler", Value: make([]byte, 256<<10)}}
	Eventually(t, requestTimeout, "the oplog to be overrun", func() bool {
		_, err := d.DB.Client().Database("filler").Collection("filler").InsertOne(ctx, filler)
		must(t, "fill the oplog", err)
		return end(1).After(newest)
	})
}
