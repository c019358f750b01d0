//go:build soak

package e2e

import (
	"context"
	"syscall"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/lab/mongod"
	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/rawdoc"
)

// startMongoDB returns a database. On two shards production shares the sink's cluster, to spare the machine.
func (f *faults) startMongoDB(t *testing.T) *testenv.Database {
	switch {
	case !f.sharded:
		return testenv.OneNode(t)
	case f.site != nil:
		return f.db.Sibling(t)
	}
	// By default an idle shard holds a change stream back for 10 s, and a chunk cannot move back for 15 minutes.
	return testenv.Dedicated(t, mongod.Options{Topology: mongod.TwoShards, Args: []string{
		"--setParameter", "periodicNoopIntervalSecs=1", "--setParameter", "orphanCleanupDelaySecs=1", "--wiredTigerCacheSizeGB", "0.5",
	}})
}

var soakFailures = []testenv.Failure{
	{Commands: []string{"commitTransaction"}, CloseConnection: true},
	{Commands: []string{"commitTransaction"}, WriteConcernError: &testenv.WriteConcernError{Code: 64, Message: "waiting for replication timed out"}},
	{Commands: []string{"commitTransaction"}, Block: time.Second},
	{Commands: []string{"insert", "bulkWrite", "delete"}, ErrorCode: 14031},      // a full disk
	{Commands: []string{"find", "update", "distinct"}, ErrorCode: 10107},         // not the primary
	{Commands: []string{"find", "createIndexes", "killSessions"}, ErrorCode: 13}, // not authorized
	{Commands: []string{"delete", "abortTransaction"}, CloseConnection: true},
	{Commands: []string{"create", "drop"}, CloseConnection: true},
}

var sourceFailures = []testenv.Failure{
	{Commands: []string{"getMore"}, CloseConnection: true},
	{Commands: []string{"getMore"}, ErrorCode: 43},              // the cursor is gone
	{Commands: []string{"find", "aggregate"}, ErrorCode: 10107}, // not the primary
	{Commands: []string{"find"}, Block: time.Second},            // so that a second reading finds a later state
}

// addServerFaults adds the faults of a database's commands, and of its servers unless they have theirs.
func (f *faults) addServerFaults(name string, db *testenv.Database) {
	failures := soakFailures
	if db != f.db {
		failures = sourceFailures
	}
	f.add(name+" fails some commands", len(failures), &f.mongoDB, func(d dice) bool {
		point := db.FailPoint(f.t, failures[d.IntN(len(failures))])
		defer point.Off()
		d.last(2 * time.Second)
		return point.Hits() > 0
	})
	switch {
	case !f.sharded:
		f.addNodeFaults(name, 2, func() *mongod.Node { return db.Cluster.Members()[0] })
	case db == f.db:
		f.addNodeFaults("a shard of one member", 2, func() *mongod.Node { return db.Cluster.Shards()[1][0] })
		f.addNodeFaults("a shard's primary", 2, f.primary)
		f.addNodeFaults("mongos", 1, func() *mongod.Node { return db.Cluster.Routers()[0] })
		f.add("an election", 4, &f.mongoDB, func(dice) bool {
			_, err := f.primary().Command(f.t.Context(), bson.D{{Key: "replSetStepDown", Value: 3}, {Key: "secondaryCatchUpPeriodSecs", Value: 2}})
			return err == nil
		})
	}
}

func (f *faults) primary() (primary *mongod.Node) {
	f.insist("find the primary", func() (err error) {
		ctx, cancel := context.WithTimeout(f.t.Context(), patience)
		defer cancel()
		primary, err = f.db.Cluster.Primary(ctx)
		return err
	})
	return primary
}

func (f *faults) addNodeFaults(name string, weight int, choose func() *mongod.Node) {
	f.add(name+" is killed", weight, &f.mongoDB, func(dice) bool {
		f.check(choose().Restart(f.t.Context()))
		return true
	})
	f.add(name+" freezes", weight, &f.mongoDB, func(d dice) bool {
		node := choose()
		f.check(node.Signal(syscall.SIGSTOP))
		d.last(6 * time.Second) // either side of the election timeout
		f.check(node.Signal(syscall.SIGCONT))
		return true
	})
}

func (f *faults) admin(command ...bson.E) error {
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	defer cancel()
	return f.db.DB.Client().Database("admin").RunCommand(ctx, bson.D(command)).Err()
}

// shard makes a collection sharded. It would create one that is missing.
func (f *faults) shard(db *testenv.Database, collection string) error {
	return f.admin(bson.E{Key: "shardCollection", Value: db.Name + "." + collection}, bson.E{Key: "key", Value: bson.M{"_id": 1}})
}

// moveChunk splits a sharded collection at a document, and sends that part to the other shard.
func (f *faults) moveChunk(db *testenv.Database, collection, id string) bool {
	namespace, at := db.Name+"."+collection, bson.M{"_id": id}
	_ = f.admin(bson.E{Key: "split", Value: namespace}, bson.E{Key: "middle", Value: at}) // it may be split there already
	plan, err := db.DB.RunCommand(f.t.Context(), bson.D{{Key: "explain", Value: bson.D{{Key: "find", Value: collection}, {Key: "filter", Value: at}}}}).Raw()
	if err != nil {
		return false
	}
	other := map[string]string{"shard0": "shard1", "shard1": "shard0"}[rawdoc.Text(plan.Lookup("queryPlanner", "winningPlan", "shards", "0", "shardName"))]
	return f.admin(bson.E{Key: "moveChunk", Value: namespace}, bson.E{Key: "find", Value: at}, bson.E{Key: "to", Value: other}) == nil
}
