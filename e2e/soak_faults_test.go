//go:build soak

package e2e

import (
	"maps"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"time"

	"mongo-processor/internal/lab/testenv"
)

// faults runs the soak's workers, and disturbs them.
type faults struct {
	*site
	*rand.Rand
	workers [soakWorkers]*testenv.Process
	// Each worker reaches MongoDB through a proxy of its own.
	proxies [soakWorkers]*testenv.Proxy
	// kafkaDown is nil on real Kafka.
	kafkaDown *atomic.Bool
}

func startFaults(s *site, random *rand.Rand) *faults {
	f := &faults{site: s, Rand: random}
	if s.topic.Cluster != nil {
		f.kafkaDown = s.breakKafka(false)
	}
	for i := range f.workers {
		f.proxies[i] = testenv.NewProxy(s.t, s.db.Addr())
		f.startWorker(i)
	}
	return f
}

func (f *faults) startWorker(i int) {
	f.workers[i] = f.start("run", "--mongodb", f.db.URIVia(f.t, f.proxies[i].Addr()))
	f.workers[i].WaitForOutput(patience, `"starting"`)
}

func (f *faults) wantWorkersRunning() {
	for _, worker := range f.workers {
		if !worker.Running() {
			f.t.Fatalf("worker %d ended by itself: %s", worker.PID(), worker.Stderr())
		}
	}
}

func (f *faults) stopWorkers() {
	for _, worker := range f.workers {
		stopCleanly(f.t, worker)
	}
}

// last lets a random time pass, up to limit.
func (f *faults) last(limit time.Duration) { time.Sleep(time.Duration(f.Int64N(int64(limit)))) }

var soakFailures = []testenv.Failure{
	{Commands: []string{"commitTransaction"}, CloseConnection: true},
	{Commands: []string{"commitTransaction"}, WriteConcernError: &testenv.WriteConcernError{Code: 64, Message: "waiting for replication timed out"}},
	{Commands: []string{"commitTransaction"}, Block: time.Second},
	{Commands: []string{"insert", "bulkWrite", "delete"}, ErrorCode: 14031},      // a full disk
	{Commands: []string{"find", "update", "distinct"}, ErrorCode: 10107},         // not the primary
	{Commands: []string{"find", "createIndexes", "killSessions"}, ErrorCode: 13}, // not authorized
	{Commands: []string{"delete", "abortTransaction"}, CloseConnection: true},
}

// strike calls send, lets one random fault hit the work that follows, ends the
// fault and names it. It does not wait for the recovery, which the next may meet.
func (f *faults) strike(send func()) string {
	f.wantWorkersRunning()
	kind, victim := f.IntN(9), f.IntN(soakWorkers)
	worker := f.workers[victim]
	if kind <= 2 && f.topic.Cluster != nil {
		f.topic.WaitForMembers(f.t, recoverWithin, soakWorkers) // see recoverWithin
	}
	send()
	f.last(150 * time.Millisecond)
	switch kind {
	case 0:
		worker.Kill()
		f.startWorker(victim)
		return "kill -9"
	case 1:
		stopCleanly(f.t, worker)
		f.startWorker(victim)
		return "SIGTERM"
	case 2:
		worker.Signal(syscall.SIGSTOP)
		f.last(12 * time.Second) // either side of the session's timeout
		worker.Signal(syscall.SIGCONT)
		return "SIGSTOP"
	case 3:
		f.run(0, "pause")
		paused := f.checkpointOffsets()
		f.last(2 * time.Second)
		if now := f.checkpointOffsets(); !maps.Equal(now, paused) {
			f.t.Errorf("the checkpoints moved from %v to %v during a pause", paused, now)
		}
		f.run(0, "resume")
		return "pause"
	case 4:
		if f.kafkaDown == nil {
			return "nothing"
		}
		f.kafkaDown.Store(true)
		f.last(2 * time.Second)
		f.kafkaDown.Store(false)
		return "Kafka cut"
	case 5, 6:
		f.proxies[victim].Cut()
		f.last(3 * time.Second)
		f.proxies[victim].Restore()
		return "MongoDB cut"
	default:
		failure := soakFailures[f.IntN(len(soakFailures))]
		point := f.db.FailPoint(f.t, failure)
		f.last(2 * time.Second)
		point.Off()
		return "failing " + failure.Commands[0]
	}
}
