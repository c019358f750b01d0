package schedule

import (
	"slices"
	"time"

	"mongo-processor/internal/store/batch"
)

const (
	// worthALane is the least that a batch cut short by the other lane's objects
	// must hold, to be worth a transaction's fixed cost.
	worthALane = 64
	// drainsPerBatch lets waiting entries gain on the new ones that queue behind
	// them, while other buckets go on.
	drainsPerBatch = 3
	// refillTime is the longest that a lane waits for more records while MongoDB is idle.
	refillTime = 250 * time.Millisecond
)

// drain is the state of the entries that waited for a bucket which now exists.
type drain struct {
	wanted, running bool
	// inARow counts the drains since the last job of another kind.
	inARow int
	pace   pace
}

// plan returns the next job, or nil if none should start now.
func (q *Queue) plan() *Job {
	var free []*partition
	for _, p := range q.partitions {
		if !p.busy && !p.pace.resting {
			free = append(free, p)
		}
	}
	slices.SortFunc(free, func(a, b *partition) int { return a.oldest().Compare(b.oldest()) })

	drainDue := q.drain.inARow < drainsPerBatch && (q.drain.running || q.drain.wanted && !q.drain.pace.resting)
	if drainDue && !q.drain.running {
		return q.planDrain(free)
	}
	if j := planBucket(free); j != nil || drainDue {
		return j
	}
	if j := q.planEntries(free); j != nil {
		return j
	}
	return q.planDrain(free)
}

func (q *Queue) planDrain(free []*partition) *Job {
	if !q.drain.wanted || q.drain.running || q.drain.pace.resting || len(free) == 0 {
		return nil
	}
	j := &Job{Drain: q.drain.pace.limit(q.size())}
	j.add(slices.MinFunc(free, func(a, b *partition) int { return len(a.entries) - len(b.entries) }), 0)
	return j
}

// planBucket puts a bucket entry before all others, since other partitions' objects wait for it.
func planBucket(free []*partition) *Job {
	for _, p := range free {
		if p.startsWithBucket() && len(p.unsettled) == 0 {
			j := &Job{}
			j.add(p, 1)
			return j
		}
	}
	return nil
}

// planEntries takes from the partitions that are furthest behind.
func (q *Queue) planEntries(free []*partition) *Job {
	free = slices.DeleteFunc(slices.Clone(free), func(p *partition) bool {
		return len(p.entries)+len(p.unsettled) == 0 && p.fetched.Next == p.checkpoint.Next
	})
	size := q.size()
	// A batch enlarged for its many buckets could take nearly all, and leave the other lane costly scraps.
	enlarged := size > batch.Fitting(q.limits.MaxEntries, 0)
	if q.isBehind() && (len(q.running) == 0 || enlarged) {
		free = free[:min(len(free), (len(q.partitions)+1)/Lanes)] // the rest are for the other lane
	}
	size = q.overlap.limit(size, len(q.buckets))

	j, bytes, cutShort := &Job{}, 0, false
	for _, p := range free {
		alone := p.pace.isShrunk()
		if alone && len(j.shares) > 0 {
			continue
		}
		count := 0
		for _, e := range p.entries[:min(len(p.entries), p.pace.limit(size-len(j.Entries)))] {
			if e.Item.Bucket != nil || bytes > 0 && bytes+e.size() > q.limits.MaxBytes {
				break
			}
			if q.mustWait(e) {
				cutShort = true
				break
			}
			count, bytes = count+1, bytes+e.size()
		}
		if count == 0 && len(p.entries) > 0 && len(p.unsettled) == 0 {
			continue
		}
		if j.add(p, count); alone {
			return j
		}
	}
	full := len(j.Entries) == size
	q.noteOverlap(len(j.Entries), full, cutShort)
	// While the other lane keeps MongoDB busy, this one can wait for what is being fetched.
	// An enlarged batch is worth the wait even without that, since each costs a query a bucket.
	mayWait := len(q.running) > 0 || enlarged && q.refilling
	filling := !full && !cutShort && mayWait && q.hasRoom() && q.isBehind()
	if len(j.shares) == 0 || filling || cutShort && len(j.Entries) < min(worthALane, size) {
		return nil
	}
	return j
}

// mustWait reports whether the other lane has the entry's object, or is storing its bucket.
func (q *Queue) mustWait(e *Entry) bool {
	for _, j := range q.running {
		if _, has := j.objects[e.object]; has && e.object != 0 {
			return true
		}
		if j.isForBucket() && j.Entries[0].bucket() == e.bucket() && !j.shares[0].partition.pace.stuck {
			return true
		}
	}
	return false
}

// size is the most entries that a batch should hold now.
func (q *Queue) size() int {
	return min(batch.Fitting(q.limits.MaxEntries, len(q.buckets)), q.timing.limit())
}

// noteOverlap learns, once for each running job, how much could be taken beside it.
func (q *Queue) noteOverlap(entries int, full, cutShort bool) {
	if len(q.running) == 0 || q.running[0].measured || !full && !cutShort {
		return
	}
	other := q.running[0]
	if other.measured = true; full {
		q.overlap.missed()
	} else {
		q.overlap.met(len(other.objects), entries)
	}
}

// isBehind reports whether more records are known to be on their way from Kafka.
func (q *Queue) isBehind() bool {
	for _, p := range q.partitions {
		if p.fetched.Next < p.end && !p.pace.stuck {
			return true
		}
	}
	return false
}

func (p *partition) startsWithBucket() bool {
	return len(p.entries) > 0 && p.entries[0].Item.Bucket != nil
}

// oldest is zero for a partition that has only heartbeats or masters to settle, which cost little.
func (p *partition) oldest() time.Time {
	if len(p.entries) == 0 {
		return time.Time{}
	}
	return p.entries[0].sent
}
