package worker

import (
	"context"
	"hash/maphash"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/config"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/worker/position"
	"mongo-processor/processor"
)

// refillTime is the longest that a lane waits for more records while MongoDB is idle.
const refillTime = 250 * time.Millisecond

// queue holds the records that have been fetched and not yet committed, and
// hands them to the lanes. It does no I/O.
type queue struct {
	limits    config.Batch
	processor *processor.Processor
	seed      maphash.Seed

	mu      sync.Mutex
	changed sync.Cond
	closed  bool

	partitions     map[int32]*partition
	entries, bytes int
	inFlight       []*job
	size           *batch.Size
	// buckets counts the records of each bucket that has any.
	buckets map[string]int
	// refilling is set by a commit and by records for an empty queue, until refilled
	// clears it. Further records do not prolong it, or a trickle would for ever.
	refilling bool
	refilled  *time.Timer
	overlap   overlap
	turns     turns
	drain     drainState
}

type partition struct {
	checkpoint sink.Checkpoint
	records    []*record
	// unsettled finishes the last batch, and goes into the next.
	unsettled []*batch.Item
	// busy is set while a job has the partition.
	busy bool

	// fetched is the offset after the last record added, and end the log's.
	fetched, end int64
	// horizon is no later than any record that has not been fetched.
	horizon time.Time
}

type record struct {
	batch.Item
	// object is a hash of the bucket and the name, or 0 if the record names none.
	object uint64
	pulled time.Time
	// control marks the end of a Kafka transaction, which is no entry.
	control     bool
	leaderEpoch int32
}

func newQueue(checkpoints []*sink.Checkpoint, limits config.Batch, p *processor.Processor) *queue {
	q := &queue{processor: p, limits: limits, seed: maphash.MakeSeed(), partitions: map[int32]*partition{}, size: batch.NewSize(limits.MaxEntries), buckets: map[string]int{}}
	q.changed.L = &q.mu
	q.refilled = time.AfterFunc(refillTime, func() { q.update(func() { q.refilling = false }) })
	q.drain.wanted = true // entries may have waited since before this assignment
	for _, c := range checkpoints {
		q.partitions[c.Partition] = &partition{checkpoint: *c, unsettled: batch.Settling(c.Unsettled), fetched: c.Next, horizon: time.Now()}
	}
	return q
}

// update changes the queue and wakes whoever waits on it.
func (q *queue) update(change func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change()
	q.changed.Broadcast()
}

// await returns once ready is true, which it calls with the lock held, or the queue or ctx ends.
func (q *queue) await(ctx context.Context, ready func() bool) {
	defer context.AfterFunc(ctx, func() { q.update(func() {}) })()
	q.mu.Lock()
	defer q.mu.Unlock()
	for ctx.Err() == nil && !q.closed && !ready() {
		q.changed.Wait()
	}
}

func (q *queue) awaitRoom(ctx context.Context) {
	q.await(ctx, q.hasRoom)
}

// hasRoom allows a batch for each lane, and a start on the next.
func (q *queue) hasRoom() bool {
	ahead := batch.Fitting(q.limits.MaxEntries, 0)
	return q.entries < lanes*batch.Fitting(q.limits.MaxEntries, len(q.buckets))+ahead && q.bytes < lanes*q.limits.MaxBytes+q.limits.MaxBytes/2
}

func (q *queue) awaitEmpty(ctx context.Context) {
	q.await(ctx, func() bool { return q.entries == 0 })
}

func (q *queue) isEmpty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.entries == 0
}

func (q *queue) close() { q.update(func() { q.closed = true }) }

// add decodes and queues a partition's next records, and returns how many are entries.
func (q *queue) add(id int32, fetched []*kgo.Record) (entries int) {
	if len(fetched) == 0 {
		return 0
	}
	records, now := make([]*record, len(fetched)), time.Now()
	for i, kafkaRecord := range fetched {
		r := &record{pulled: now, control: kafkaRecord.Attrs.IsControl(), leaderEpoch: kafkaRecord.LeaderEpoch}
		if !r.control {
			r.Item = *batch.Read(q.processor, kafkaRecord.Value)
			if address := r.Step.Address(); address.Name != "" {
				r.object = maphash.Comparable(q.seed, sink.Object{Bucket: address.Bucket, Name: address.Name})
			}
			entries++
		}
		r.Record, records[i] = originOf(kafkaRecord), r
	}
	q.update(func() {
		p, last := q.partitions[id], fetched[len(fetched)-1]
		if p == nil {
			return
		}
		p.records, p.fetched, p.horizon = append(p.records, records...), last.Offset+1, records[len(records)-1].sent()
		if q.entries == 0 {
			q.startRefill()
		}
		q.count(records, +1)
	})
	return entries
}

func (q *queue) startRefill() {
	q.refilling = true
	q.refilled.Reset(refillTime)
}

// count adds records to the queue's totals, or with a sign of -1 takes them off.
func (q *queue) count(records []*record, sign int) {
	for _, r := range records {
		q.entries, q.bytes = q.entries+sign, q.bytes+sign*r.size()
		bucket := r.Step.Address().Bucket
		if q.buckets[bucket] += sign; q.buckets[bucket] == 0 {
			delete(q.buckets, bucket)
		}
	}
}

func (r *record) size() int { return len(r.Record.Key) + len(r.Record.Value) }

// sent is the record's time, or when it was pulled if its producer gave none.
func (r *record) sent() time.Time {
	if r.Record.Time.Unix() <= 0 {
		return r.pulled
	}
	return r.Record.Time
}

func (q *queue) owns(id int32) bool { return q.partitions[id] != nil }

// checkpoints returns each partition's, as last committed.
func (q *queue) checkpoints() map[int32]sink.Checkpoint {
	q.mu.Lock()
	defer q.mu.Unlock()
	checkpoints := make(map[int32]sink.Checkpoint, len(q.partitions))
	for id, p := range q.partitions {
		checkpoints[id] = p.checkpoint
	}
	return checkpoints
}

// noteEnds takes in the ends of the logs, as they were no earlier than asked.
func (q *queue) noteEnds(logs map[int32]position.Log, asked time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for id, p := range q.partitions {
		if p.end = max(p.end, logs[id].Stable); p.end <= p.fetched {
			p.horizon = asked
		}
	}
}

// backlog measures what is yet to be applied.
func (q *queue) backlog() backlog {
	q.mu.Lock()
	defer q.mu.Unlock()
	var b backlog
	for _, p := range q.partitions {
		behind := max(p.end, p.fetched) - p.checkpoint.Next
		if behind <= 0 {
			continue
		}
		oldest := p.horizon
		if len(p.records) > 0 {
			oldest = p.records[0].sent()
		}
		if b.entries == 0 || oldest.Before(b.oldest) {
			b.oldest = oldest
		}
		b.entries += behind
	}
	return b
}
