package schedule

import (
	"math/rand/v2"
	"time"
)

const (
	// Once halving is no help, a partition rests for a twentieth of the time that
	// it has been failing, within these bounds. A race with another service is won
	// by trying often, and a lock by waiting.
	firstRest, longestRest = 2 * time.Millisecond, 500 * time.Millisecond
	restShare              = 20
	// LongRest is one that only seconds of conflicts lead to. The partition is then stuck.
	LongRest = 100 * time.Millisecond
)

// pace adapts one partition's batches to what gets committed, so that a document
// which is locked, or which another service keeps changing, slows no other partition.
type pace struct {
	// shrunk is the most that a batch takes, or 0 for no limit. It halves at a
	// failure and grows at a commit.
	shrunk int
	// failed is set from a failure until the next commit.
	failed bool
	// failingSince is when conflicts that halving cannot help began, or zero.
	failingSince time.Time
	resting      bool
	// stuck is set while the partition will not move for some time.
	stuck bool
}

func (p *pace) isShrunk() bool { return p.shrunk > 0 }

// runsAlone reports whether a partition with so many queued entries is kept out of shared
// batches. A limit that holds nothing back does not: quiet partitions would each need a commit.
func (p *pace) runsAlone(queued int) bool { return p.failed || p.isShrunk() && queued > p.shrunk }

func (p *pace) limit(size int) int {
	if p.isShrunk() {
		return min(size, p.shrunk)
	}
	return size
}

// succeed raises the limit, and lifts it at the usual size. A large one grows by only
// a quarter: beside a busy service, doubling it costs a fifth of the speed in conflicts.
func (p *pace) succeed(usual int) {
	growth := max(min(p.shrunk, worthALane), p.shrunk/4)
	if *p = (pace{shrunk: p.shrunk + growth}); p.shrunk >= usual {
		p.shrunk = 0
	}
}

// fail returns how long to wait before the next attempt.
func (p *pace) fail(entries int, conflict bool) time.Duration {
	if p.shrunk, p.failed = max(1, entries/2), true; !conflict || entries > 1 {
		return 0
	}
	if p.failingSince.IsZero() {
		p.failingSince = time.Now()
	}
	rest := min(max(firstRest, time.Since(p.failingSince)/restShare), longestRest)
	p.stuck = rest >= LongRest
	return rest + rand.N(rest/2) // so that rivals fall out of step
}

const (
	// batchTime is how long a transaction should last. An index build or a drop
	// waits for it, and other services' writes to that bucket wait behind those.
	batchTime = 1500 * time.Millisecond
	// smallBatch is the first batch's size, and the least that time cuts one to. Below
	// it, a server that is slow for other reasons would only be given more commits.
	smallBatch = 250
)

// timing bounds batches by how long the last ones took.
type timing struct {
	entries int
	// fixed is what a small batch takes. Where MongoDB is so far or so slow that
	// this nears batchTime, smaller batches would only stall the stream.
	fixed time.Duration
}

func (t *timing) limit() int { return max(t.entries, smallBatch) }

func (t *timing) note(entries int, took time.Duration) {
	if entries <= smallBatch || took < t.fixed {
		t.fixed = took
	}
	allowed := max(batchTime, 2*t.fixed)
	fitting := int(time.Duration(entries) * allowed / max(took, time.Millisecond))
	if took > allowed || fitting > t.entries {
		t.entries = fitting
	}
}
