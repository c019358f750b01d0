package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/lab/testenv"
)

const outageRetries = `mongo_processor_retries_total{reason="outage"}`

// outageRun is a worker that has applied one entry, and is about to meet an outage.
type outageRun struct {
	*site
	worker *testenv.Process
	probe  probeClient
	began  time.Time
}

const outageEntries = 20

func beginOutageRun(t *testing.T, db *testenv.Database) *outageRun {
	t.Helper()
	o := &outageRun{site: newSiteOn(t, db, testenv.Kafka(t, 1)), began: time.Now()}
	o.worker, o.probe = o.startProbed()
	o.send(0, photo("before", 0).Put())
	o.topic.WaitForCommit(t, patience)
	return o
}

func (o *outageRun) awaitRetries(count float64) {
	o.t.Helper()
	testenv.Eventually(o.t, patience, "the worker to retry", func() bool { return o.probe.value(outageRetries) >= count })
}

// wantStalled checks a worker in mid-outage.
func (o *outageRun) wantStalled(message string) {
	o.t.Helper()
	o.worker.WaitForOutput(patience, message)
	o.probe.awaitReady(false)
	if got := o.topic.GroupOffsets(o.t)[0]; got != 1 {
		o.t.Errorf("the group's offset moved to %d during the outage", got)
	}
}

// wantRecovered checks that every entry was applied once, and that the log was not flooded.
func (o *outageRun) wantRecovered(entries int) {
	o.t.Helper()
	o.topic.WaitForCommit(o.t, patience)
	o.wantMirroredEnds()
	o.probe.awaitReady(true)
	if stored, parked := o.count("photos"), o.count(parkedStore); stored != 1+entries || parked != 0 {
		o.t.Errorf("%d documents are stored and %d entries parked, want %d and 0", stored, parked, 1+entries)
	}
	if written := o.probe.value(writtenTotal); int(written) != 1+entries {
		o.t.Errorf("%v entries were counted as written, want %d", written, 1+entries)
	}
	// One line every ten seconds for reads, and one for writes.
	allowed := 2 * (1 + int(time.Since(o.began)/(10*time.Second)))
	if lines := strings.Count(o.worker.Stdout(), `"level":"error"`); lines > allowed {
		o.t.Errorf("%d errors were logged, want at most %d", lines, allowed)
	}
}

func TestAnOutageIsWaitedOutAndCostsNoEntry(t *testing.T) {
	t.Parallel()
	insert, commit := []string{"insert"}, []string{"commitTransaction"}
	for name, c := range map[string]struct {
		failure testenv.Failure
		message string
	}{
		"closed connections": {testenv.Failure{Commands: []string{"insert", "abortTransaction"}, CloseConnection: true}, "connection closed unexpectedly"},
		"a full disk":        {testenv.Failure{Commands: insert, ErrorCode: 14031}, "OutOfDiskSpace"},
		"a write-concern error": {
			testenv.Failure{Commands: commit, WriteConcernError: &testenv.WriteConcernError{Code: 100, Message: "Not enough data-bearing nodes"}},
			"Not enough data-bearing nodes",
		},
		"an unknown commit result": {testenv.Failure{Commands: commit, CloseConnection: true}, "commit: "},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := beginOutageRun(t, testenv.MongoDB(t))
			point := o.db.FailPoint(t, c.failure)
			o.sendNumbered(0, "during", outageEntries)
			o.awaitRetries(4)
			o.wantStalled(c.message)
			point.Off()
			o.wantRecovered(outageEntries)
		})
	}
}

func TestLostAuthorizationIsWaitedOut(t *testing.T) {
	t.Parallel()
	o := beginOutageRun(t, testenv.WithAuth(t))
	giveRole := func(role string) {
		o.check(o.db.DB.RunCommand(t.Context(), bson.D{{Key: "updateUser", Value: o.db.User}, {Key: "roles", Value: bson.A{role}}}).Err())
	}
	giveRole("read")
	o.sendNumbered(0, "during", outageEntries)
	o.awaitRetries(4)
	o.wantStalled("not authorized")
	giveRole("readWrite")
	o.wantRecovered(outageEntries)

	_, measured := o.probe.get("/metrics")
	wantNoSecret(t, o.worker.Output()+measured, o.db.Password)
}

func TestASilentMongoDBIsReportedAndWaitedOut(t *testing.T) {
	t.Parallel()
	o := beginOutageRun(t, testenv.OneNode(t))
	status, err := o.db.DB.RunCommand(t.Context(), bson.D{{Key: "serverStatus", Value: 1}}).Raw()
	o.check(err)
	pid := int(status.Lookup("pid").AsInt64())
	o.check(syscall.Kill(pid, syscall.SIGSTOP))
	o.sendNumbered(0, "during", outageEntries)
	o.wantStalled("no answer within")
	o.check(syscall.Kill(pid, syscall.SIGCONT))
	o.wantRecovered(outageEntries)
}

func TestAnElectionInMidBatchCostsNoEntry(t *testing.T) {
	t.Parallel()
	o := beginOutageRun(t, testenv.ThreeNodes(t))
	primary, err := o.db.Cluster.Primary(t.Context())
	o.check(err)
	point := o.db.FailPoint(t, testenv.Failure{Commands: []string{"insert"}, Block: patience})
	o.sendNumbered(0, "during", outageEntries)
	point.WaitForHits(1)
	primary.Kill()
	point.Off()
	o.awaitRetries(1)
	o.sendNumbered(0, "after", outageEntries)
	o.wantRecovered(2 * outageEntries)
	if next, err := o.db.Cluster.Primary(t.Context()); err != nil || next == primary {
		t.Errorf("no other node was elected: %v", err)
	}
}

func TestNoOffsetMovesWhileAnEntryCannotBeParked(t *testing.T) {
	t.Parallel()
	o := beginOutageRun(t, testenv.MongoDB(t))
	point := o.db.FailPoint(t, testenv.Failure{Commands: []string{"update"}, Namespace: fmt.Sprint(o.db.Name, ".", parkedStore), ErrorCode: 14031})
	o.send(0, []byte("not JSON"), photo("after", 0).Put())
	o.awaitRetries(4)
	o.wantStalled("park entries")
	if next, stored := o.checkpointOffsets()[0], o.count("photos"); next != 1 || stored != 1 {
		t.Errorf("the checkpoint is at %d with %d documents stored, want 1 and 1", next, stored)
	}
	point.Off()
	o.topic.WaitForCommit(t, patience)
	if stored, parked := o.count("photos"), o.count(parkedStore); stored != 2 || parked != 1 {
		t.Errorf("%d documents are stored and %d entries parked, want 2 and 1", stored, parked)
	}
}
