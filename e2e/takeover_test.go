package e2e

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/lab/testenv"
)

const (
	// takeoverWithin is promised for a session timeout of 6 s.
	takeoverWithin = 30 * time.Second
	// windDownWithin is "within seconds", on a busy machine.
	windDownWithin = 15 * time.Second
)

// sendStory sends versions, deletes and three bad entries to two partitions.
func (s *site) sendStory() {
	for partition := range int32(2) {
		name := fmt.Sprint("story-", partition)
		s.send(partition, photo(name, 1).Put(), []byte("not JSON"), photo(name, 2).Put(), photo(name, 3).Put(),
			photo(name, 3).Delete(), photo("shared", int(partition)+1).Put())
	}
	s.send(0, []byte(`{"type":"put"}`))
}

// holdMidBatch returns once a transaction has locked its checkpoints and is about to commit.
func (s *site) holdMidBatch(hold time.Duration, send func()) *testenv.FailPoint {
	point := s.db.FailPoint(s.t, testenv.Failure{Commands: []string{"update"}, Namespace: s.db.Name + "." + parkedStore, Block: hold})
	send()
	point.WaitForHits(1)
	return point
}

func TestATakeoverInMidBatchLeavesTheSinkOfACleanRun(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			clean := newSite(t, 2)
			clean.sendStory()
			clean.catchUp()

			s := newSiteOn(t, testenv.OneNode(t), testenv.Kafka(t, 2))
			first := s.startAssigned()
			point := s.holdMidBatch(2*time.Second, s.sendStory)
			first.Signal(signal)
			point.Off()
			if s.transactionsOpen() == 0 {
				t.Fatal("the worker was not stopped in mid-batch")
			}
			s.start("run")
			s.topic.WaitForCommit(t, takeoverWithin)

			if signal == syscall.SIGSTOP {
				// The frozen batch would bring this version back.
				for _, site := range []*site{clean, s} {
					site.send(0, photo("story-0", 2).Delete())
				}
				clean.catchUp()
				s.topic.WaitForCommit(t, patience)
				first.Signal(syscall.SIGCONT)
				awaitAssignments(t, first, 2)
			}
			if got, want := s.bucketContents("photos"), clean.bucketContents("photos"); !maps.Equal(got, want) {
				t.Errorf("the sink holds\n%q\nand after a clean run\n%q", got, want)
			}
			if got := s.count(parkedStore); got != 3 {
				t.Errorf("%d entries are parked, want 3", got)
			}
			s.wantMirroredEnds()
		})
	}
}

func TestAWorkerThatHasNotHeardOfItsLossCannotWrite(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]bson.M{"another owner": {"owner.token": bson.NewObjectID()}, "another offset": {"next": 0}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSiteOn(t, testenv.OneNode(t), testenv.Kafka(t, 1))
			s.send(0, photo("before", 0).Put())
			worker := s.start("run")
			s.topic.WaitForCommit(t, patience)

			// It cannot read its checkpoints, so only the batch's own condition is left to stop it.
			point := s.db.FailPoint(t, testenv.Failure{Commands: []string{"find"}, Namespace: s.db.Name + "." + checkpointStore, ErrorCode: 8})
			point.WaitForHits(1)
			_, err := s.db.DB.Collection(checkpointStore).UpdateMany(t.Context(), bson.M{}, bson.M{"$set": change})
			s.check(err)
			s.send(0, photo("after", 0).Put())
			testenv.Eventually(t, patience, "the batch to end", func() bool {
				return s.count("photos") > 1 || strings.Contains(worker.Stdout(), "no longer ours")
			})
			if s.count("photos") != 1 {
				t.Fatal("it wrote for a partition that it had lost")
			}
			point.Off()
			s.awaitCount("photos", 2)
		})
	}
}

func TestAWorkerThatIsNoLongerAMemberClaimsNothing(t *testing.T) {
	t.Parallel()
	s := newSiteOn(t, testenv.MongoDB(t), testenv.FakeKafka(t, 1))
	// The client's own heartbeats are too rare to tell it.
	s.patch(`{"kafka": {"consumerParams": {"session.timeout.ms": 60000, "heartbeat.interval.ms": 19000}}}`)
	var refusals atomic.Int32
	s.topic.Cluster.ControlKey(int16(kmsg.Heartbeat), func(request kmsg.Request) (kmsg.Response, error, bool) {
		s.topic.Cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.HeartbeatResponse)
		response.ErrorCode = kerr.IllegalGeneration.Code
		refusals.Add(1)
		return response, nil, true
	})
	s.start("run")
	testenv.Eventually(t, patience, "the claim", func() bool { return refusals.Load() >= 3 || s.count(checkpointStore) > 0 })
	if s.count(checkpointStore) > 0 {
		t.Error("it claimed a partition of a past generation")
	}
}

func TestAPartitionThatComesBackResumesWhereTheOtherWorkerLeftIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	sendBoth := func(entry func(name string) []byte) {
		s.send(0, entry("a"))
		s.send(1, entry("b"))
		s.topic.WaitForCommit(t, patience)
	}
	first, probes := s.startProbed()
	sendBoth(func(name string) []byte { return photo(name, 1).Put() })
	second := s.startAssigned()
	sendBoth(func(name string) []byte { return photo(name, 2).Put() })
	stopCleanly(t, second)
	sendBoth(func(name string) []byte { return photo(name, 3).Put() })

	probes.await(pulledTotal, 5)
	probes.await(writtenTotal, 5)
	s.awaitCount("photos", 8)
	if strings.Contains(first.Stdout(), `"level":"error"`) {
		t.Errorf("a plain rebalance logged an error:\n%s", first.Stdout())
	}
}

func TestARebalanceAndASignalDuringAMongoDBOutageTakeSeconds(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]testenv.Failure{"silent": {Block: 25 * time.Second}, "hanging up": {CloseConnection: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSiteOn(t, testenv.OneNode(t), testenv.Kafka(t, 2))
			first := s.startAssigned()
			failure.Commands, failure.Namespace = []string{"update"}, s.db.Name+"."+parkedStore
			point := s.db.FailPoint(t, failure)
			s.send(0, []byte("not JSON"))
			s.send(1, []byte("not JSON"))
			point.WaitForHits(1)

			second := s.start("run")
			s.topic.WaitForMembers(t, windDownWithin, 2)
			stopCleanly(t, first)
			stopCleanly(t, second)
			s.topic.WaitForMembers(t, time.Second, 0)
			if open := s.transactionsOpen(); open > 0 {
				t.Errorf("%d transactions are left open", open)
			}
			if got := s.topic.GroupOffsets(t); got[0]+got[1] > 0 {
				t.Errorf("the group's offsets moved to %v, though nothing was written", got)
			}
			point.Off()
			s.catchUp()
			s.awaitCount(parkedStore, 2)
		})
	}
}

func TestAWorkerStoppedInMidRebalanceLeavesTheGroup(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	s.patch(`{"kafka": {"consumerParams": {"session.timeout.ms": 120000}}}`)
	// The rebalance waits for this one.
	frozen := s.startAssigned()
	frozen.Signal(syscall.SIGSTOP)
	joining := s.start("run")
	testenv.Eventually(t, patience, "the join", func() bool {
		groups, err := s.topic.Admin.DescribeGroups(t.Context(), s.topic.Group)
		return err == nil && len(groups[s.topic.Group].Members) == 2
	})
	stopCleanly(t, joining)
	frozen.Signal(syscall.SIGCONT)
	s.topic.WaitForMembers(t, windDownWithin, 1)
}

// breakKafka makes a kfake hang up on, or if silent ignore, every request while the switch is on.
func (s *site) breakKafka(silent bool) *atomic.Bool {
	var down atomic.Bool
	s.topic.Cluster.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		s.topic.Cluster.KeepControl()
		if !down.Load() || silent {
			return nil, nil, down.Load()
		}
		return nil, errors.New("down"), true
	})
	return &down
}

func TestASignalDuringAKafkaOutageTakesSecondsAndTheGroupIsRepairedLater(t *testing.T) {
	t.Parallel()
	for name, silent := range map[string]bool{"silent": true, "hanging up": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSiteOn(t, testenv.MongoDB(t), testenv.FakeKafka(t, 1))
			down := s.breakKafka(silent)
			// The outage begins with the commit that follows the batch.
			var began atomic.Bool
			s.topic.Cluster.ControlKey(int16(kmsg.OffsetCommit), func(request kmsg.Request) (kmsg.Response, error, bool) {
				if request.(*kmsg.OffsetCommitRequest).Topics[0].Partitions[0].Offset == 0 {
					return nil, nil, false
				}
				down.Store(true)
				began.Store(true)
				return nil, errors.New("down"), true
			})
			s.send(0, photo("a", 0).Put())
			worker := s.start("run")
			testenv.Eventually(t, patience, "the commit", began.Load)
			stopCleanly(t, worker)
			down.Store(false)
			if got := s.topic.GroupOffsets(t)[0]; got != 0 {
				t.Fatalf("the group's offset is %d, so there is nothing to repair", got)
			}
			s.catchUp()
			s.wantMirroredEnds()
		})
	}
}

// silentServer accepts connections and never answers.
func silentServer(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func TestASignalDuringStartUpEndsTheRun(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	for _, c := range []struct {
		args   []string
		status int
	}{
		{[]string{"--brokers", silentServer(t)}, 0},
		{[]string{"--mongodb", s.db.URIVia(t, silentServer(t))}, 0},
		{[]string{"--brokers", silentServer(t), "--until-caught-up"}, 3},
	} {
		worker := s.start(append([]string{"run"}, c.args...)...)
		worker.WaitForOutput(patience, `"starting"`)
		worker.Signal(syscall.SIGTERM)
		if status := worker.Wait(windDownWithin); status != c.status {
			t.Errorf("%q: exit status %d, want %d", c.args, status, c.status)
		}
	}
}

func TestASecondSignalExitsAtOnce(t *testing.T) {
	t.Parallel()
	s := newSiteOn(t, testenv.OneNode(t), testenv.Kafka(t, 1))
	worker := s.startAssigned()
	s.holdMidBatch(5*time.Second, func() { s.send(0, []byte("not JSON")) })
	// Two of a kind this close would count as one.
	worker.Signal(syscall.SIGTERM)
	worker.Signal(syscall.SIGINT)
	if status := worker.Wait(windDownWithin); status != 1 {
		t.Errorf("exit status %d, want 1", status)
	}
	wantText(t, worker.Stderr(), "second signal")
}
