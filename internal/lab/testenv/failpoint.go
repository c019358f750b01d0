package testenv

import (
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Failure says which commands MongoDB's failCommand fail point disturbs, and how.
type Failure struct {
	Commands  []string `bson:"failCommands"`        // such as "insert" or "commitTransaction"
	Namespace string   `bson:"namespace,omitempty"` // only on this "database.collection"

	// Set at most one of these. With neither, every match is disturbed until Off.
	Times int `bson:"-"` // disturb only so many
	Skip  int `bson:"-"` // let so many pass first

	ErrorCode         int                `bson:"errorCode,omitempty"`
	CloseConnection   bool               `bson:"closeConnection,omitempty"`
	WriteConcernError *WriteConcernError `bson:"writeConcernError,omitempty"` // the command takes effect all the same
	Block             time.Duration      `bson:"-"`                           // hold the command this long first
}

// WriteConcernError is what MongoDB adds to the reply of a write that it cannot confirm.
type WriteConcernError struct {
	Code    int    `bson:"code"`
	Message string `bson:"errmsg"`
}

// FailPoint is a Failure in force.
type FailPoint struct {
	t        testing.TB
	database *Database
	before   int64 // the servers count hits over their whole life
}

// FailPoint disturbs the connections made with the database's URI, until Off or
// the test's end. A server has room for one: a second call for this database
// replaces the first, and a call for another database waits its turn. So a test
// that keeps one on for long should use OneNode.
func (d *Database) FailPoint(t testing.TB, failure Failure) *FailPoint {
	t.Helper()
	f := &FailPoint{t: t, database: d}
	if earlier := d.server.failPoint.Load(); earlier == nil || earlier.database != d {
		d.server.failing.Lock()
	}
	d.server.failPoint.Store(f)
	t.Cleanup(f.Off)
	data := failureData{Failure: failure, AppName: d.Name, BlockConnection: failure.Block > 0, BlockTimeMS: failure.Block.Milliseconds()}
	f.before = f.configure(failure.mode(), bson.E{Key: "data", Value: data})
	return f
}

func (f Failure) mode() bson.E {
	switch {
	case f.Times > 0:
		return bson.E{Key: "mode", Value: bson.D{{Key: "times", Value: f.Times}}}
	case f.Skip > 0:
		return bson.E{Key: "mode", Value: bson.D{{Key: "skip", Value: f.Skip}}}
	default:
		return bson.E{Key: "mode", Value: "alwaysOn"}
	}
}

type failureData struct {
	Failure         `bson:",inline"`
	AppName         string `bson:"appName"`
	BlockConnection bool   `bson:"blockConnection,omitempty"`
	BlockTimeMS     int64  `bson:"blockTimeMS,omitempty"`
}

// Off ends the failure. It does nothing if the failure has ended or been replaced.
func (f *FailPoint) Off() {
	f.t.Helper()
	if s := f.database.server; s.failPoint.CompareAndSwap(f, nil) {
		defer s.failing.Unlock()
		f.configure(bson.E{Key: "mode", Value: "off"})
	}
}

// Hits is how many commands the failure has met so far. Ask before Off.
func (f *FailPoint) Hits() int {
	f.t.Helper()
	const parameter = "failpoint.failCommand"
	return int(f.sum(bson.D{{Key: "getParameter", Value: 1}, {Key: parameter, Value: 1}}, parameter, "timesEntered") - f.before)
}

// WaitForHits returns once the failure has met at least so many commands.
func (f *FailPoint) WaitForHits(count int) {
	f.t.Helper()
	Eventually(f.t, requestTimeout, "commands to reach the fail point", func() bool { return f.Hits() >= count })
}

// configure returns the number of hits before it.
func (f *FailPoint) configure(fields ...bson.E) int64 {
	f.t.Helper()
	return f.sum(append(bson.D{{Key: "configureFailPoint", Value: "failCommand"}}, fields...), "count")
}

// sum runs a command on each server that clients reach, and adds up one field of the replies.
func (f *FailPoint) sum(command bson.D, field ...string) (total int64) {
	f.t.Helper()
	ctx := requestContext(f.t)
	for _, node := range f.database.Cluster.Endpoints() {
		if node.Running() {
			reply, err := node.Command(ctx, command)
			must(f.t, "run "+command[0].Key, err)
			total += reply.Lookup(field...).AsInt64()
		}
	}
	return total
}
