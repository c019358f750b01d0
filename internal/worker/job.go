package worker

import (
	"context"
	"slices"
	"time"

	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/sink"
)

const (
	// worthALane is the least that a batch cut short by the other lane's objects
	// must hold, to be worth a transaction's fixed cost.
	worthALane = 64
	// drainsPerBatch lets waiting entries gain on the new ones that queue behind
	// them, while other buckets go on.
	drainsPerBatch = 3
)

// job is one attempt at a batch. Two jobs in flight share no partition and no object.
type job struct {
	shares  []share
	objects map[uint64]struct{}
	// drains is set for a job that applies waiting entries. It has one
	// partition, as its fence, and none of its records.
	drains bool

	maxEntries int
	// measured is set once the other lane has tried to run beside this job.
	measured bool
}

// share is the records that a job takes from the front of one partition.
type share struct {
	partition *partition
	from      sink.Checkpoint
	records   []*record
	unsettled []*batch.Item
}

// drainState tracks entries that waited for a bucket which now exists.
type drainState struct {
	wanted bool
	// since counts the drains since the last batch of new entries.
	since int
}

// wantDrain notes that waiting entries may be ready.
func (q *queue) wantDrain() { q.update(func() { q.drain.wanted = true }) }

// idle reports whether no waiting entry and no master is known to be left to do.
func (q *queue) idle() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, p := range q.partitions {
		if len(p.unsettled) > 0 {
			return false
		}
	}
	return !q.drain.wanted && !q.isDraining()
}

func (q *queue) isDraining() bool {
	return slices.ContainsFunc(q.inFlight, func(j *job) bool { return j.drains })
}

// take waits for the next job. It returns nil once ctx ends.
func (q *queue) take(ctx context.Context) (j *job) {
	q.await(ctx, func() bool {
		if j = q.plan(); j == nil {
			return false
		}
		for _, s := range j.shares {
			s.partition.busy = true
		}
		q.inFlight = append(q.inFlight, j)
		if j.drains {
			q.drain = drainState{since: q.drain.since + 1}
		} else {
			q.drain.since = 0
		}
		return true
	})
	return j
}

func (q *queue) plan() *job {
	if q.turns.mustWait() {
		return nil
	}
	j := &job{maxEntries: min(batch.Fitting(q.limits.MaxEntries, len(q.buckets)), q.size.Entries())}
	var free []*partition
	for _, p := range q.partitions {
		if !p.busy {
			free = append(free, p)
		}
	}
	draining := q.isDraining()
	if !q.drain.wanted && !draining || q.drain.since >= drainsPerBatch {
		if q.fill(j, free) {
			return j
		}
	}
	if !q.drain.wanted || draining || len(free) == 0 {
		return nil
	}
	fence := slices.MinFunc(free, func(a, b *partition) int { return len(a.records) - len(b.records) })
	j.drains, j.shares = true, []share{{partition: fence, from: fence.checkpoint, unsettled: fence.unsettled}}
	return j
}

// fill takes records from the partitions that are furthest behind, each up to
// the first record whose object the other lane has. It reports whether the job is worth running.
func (q *queue) fill(j *job, free []*partition) bool {
	free = slices.DeleteFunc(slices.Clone(free), func(p *partition) bool { return len(p.records)+len(p.unsettled) == 0 })
	slices.SortFunc(free, func(a, b *partition) int { return a.oldest().Compare(b.oldest()) })
	// A batch enlarged for its many buckets could take nearly all, and leave the other lane costly scraps.
	enlarged := j.maxEntries > batch.Fitting(q.limits.MaxEntries, 0)
	if q.isBehind() && (len(q.inFlight) == 0 || enlarged) {
		free = free[:min(len(free), (len(q.partitions)+1)/lanes)] // the rest are for the other lane
	}
	most := q.overlap.limit(j.maxEntries, len(q.buckets))
	entries, bytes, cutShort := 0, 0, false
	for _, p := range free {
		count := 0
		for _, r := range p.records {
			if entries == most || entries > 0 && bytes+r.size() > q.limits.MaxBytes {
				break
			}
			if q.isInFlight(r.object) {
				cutShort = true
				break
			}
			count, entries, bytes = count+1, entries+1, bytes+r.size()
		}
		if count+len(p.unsettled) > 0 {
			j.shares = append(j.shares, share{partition: p, from: p.checkpoint, records: p.records[:count:count], unsettled: p.unsettled})
		}
	}
	q.noteOverlap(entries, entries == most, cutShort)
	// While the other lane keeps MongoDB busy, this one can wait for what is being fetched.
	// An enlarged batch is worth the wait even without that, since each costs a query a bucket.
	mayWait := len(q.inFlight) > 0 || enlarged && q.refilling
	filling := entries < most && !cutShort && mayWait && q.hasRoom() && q.isBehind()
	if len(j.shares) == 0 || filling || cutShort && entries < min(worthALane, most) {
		j.shares = nil
		return false
	}
	j.objects = make(map[uint64]struct{}, entries)
	for _, s := range j.shares {
		for _, r := range s.records {
			j.objects[r.object] = struct{}{}
		}
	}
	return true
}

// noteOverlap learns, once for each job in flight, how much could be taken beside it.
func (q *queue) noteOverlap(entries int, full, cutShort bool) {
	if len(q.inFlight) == 0 || q.inFlight[0].measured || !full && !cutShort {
		return
	}
	other := q.inFlight[0]
	if other.measured = true; full {
		q.overlap.missed()
	} else {
		q.overlap.met(len(other.objects), entries)
	}
}

// isBehind reports whether Kafka is known to hold records that are not fetched yet.
func (q *queue) isBehind() bool {
	for _, p := range q.partitions {
		if p.fetched < p.end {
			return true
		}
	}
	return false
}

func (p *partition) oldest() time.Time {
	if len(p.records) == 0 {
		return time.Time{}
	}
	return p.records[0].sent()
}

func (q *queue) isInFlight(object uint64) bool {
	for _, j := range q.inFlight {
		if _, has := j.objects[object]; has && object != 0 {
			return true
		}
	}
	return false
}

// batch returns the job's transaction. Its items are the given ones, then the
// job's entries, then what was left unsettled.
func (j *job) batch(items []*batch.Item) batch.Batch {
	b := batch.Batch{Items: items}
	for _, s := range j.shares {
		advance := sink.Advance{From: &s.from, To: s.from.Position}
		for _, r := range s.records {
			advance.To.Next, advance.To.LeaderEpoch = r.Record.Offset+1, r.leaderEpoch
			if !r.control {
				b.Items, advance.To.RecordTime = append(b.Items, &r.Item), r.sent()
			}
		}
		b.Advances = append(b.Advances, advance)
	}
	for _, s := range j.shares {
		b.Items = append(b.Items, s.unsettled...)
	}
	return b
}

// succeed removes the records of a job whose batch was committed.
func (q *queue) succeed(j *job, b batch.Batch, applied batch.Applied) {
	q.update(func() {
		for i, s := range j.shares {
			p := s.partition
			q.count(s.records, -1)
			// Copied, so that the array does not keep the applied records alive.
			p.records = slices.Clone(p.records[len(s.records):])
			p.checkpoint.Position, p.unsettled = b.Advances[i].To, nil
		}
		j.shares[0].partition.unsettled = batch.Settling(applied.Unsettled)
		q.size.Succeeded(b.Entries())
		q.startRefill()
		q.release(j, j.drains)
	})
}

// fail adapts the next jobs to a failed attempt. It answers as batch.Size.Failed does.
func (q *queue) fail(entries int, err error) (wait time.Duration, again bool) {
	q.update(func() {
		if wait, again = q.size.Failed(entries, err); sink.IsConflict(err) {
			q.turns.needed, q.turns.until = true, time.Now().Add(turnsFor)
		}
	})
	return wait, again
}

// giveBack frees the partitions of a job that wrote nothing.
func (q *queue) giveBack(j *job, drainAgain bool) { q.update(func() { q.release(j, drainAgain) }) }

func (q *queue) release(j *job, drainAgain bool) {
	for _, s := range j.shares {
		s.partition.busy = false
	}
	q.inFlight = slices.DeleteFunc(q.inFlight, func(other *job) bool { return other == j })
	q.drain.wanted = q.drain.wanted || drainAgain
}
