package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/config"
	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/worker/position"
	"mongo-processor/processor"
)

// testQueue has two partitions, and has made its first drain.
type testQueue struct {
	*queue
	t *testing.T
}

func newTestQueue(t *testing.T, maxEntries, maxBytes int) testQueue {
	q := testQueue{newQueue([]*sink.Checkpoint{{Partition: 0}, {Partition: 1}}, config.Batch{MaxEntries: maxEntries, MaxBytes: maxBytes}, &processor.Processor{}), t}
	first := q.next()
	if first == nil || !first.drains {
		t.Fatal("a new queue does not look for waiting entries")
	}
	q.giveBack(first, false)
	return q
}

func (q testQueue) put(partition int32, names ...string) {
	var records []*kgo.Record
	for i, name := range names {
		records = append(records, &kgo.Record{
			Partition: partition, Offset: q.partitions[partition].fetched + int64(i), Timestamp: time.Now(),
			Value: sample.Object{Bucket: "photos", Name: name}.Put(),
		})
	}
	q.add(partition, records)
}

// next is take, without the wait.
func (q testQueue) next() *job {
	var j *job
	if q.update(func() { j = q.plan() }); j == nil {
		return nil
	}
	return q.take(context.Background())
}

// wantJob takes a job, which must have so many records of each partition.
func (q testQueue) wantJob(want map[int32]int) *job {
	q.t.Helper()
	j, got := q.next(), map[int32]int{}
	if j != nil {
		for _, s := range j.shares {
			got[s.from.Partition] = len(s.records)
		}
	}
	if !maps.Equal(got, want) {
		q.t.Fatalf("the job has records %v, want %v", got, want)
	}
	return j
}

func (q testQueue) commit(j *job) { q.succeed(j, j.batch(nil), batch.Applied{}) }

func TestAPartitionIsInOneJobAtATime(t *testing.T) {
	q := newTestQueue(t, 2, 1<<20)
	q.put(0, "a", "b", "c")
	first := q.wantJob(map[int32]int{0: 2})
	q.wantJob(nil)
	q.commit(first)
	if second := q.wantJob(map[int32]int{0: 1}); second.shares[0].from.Next != 2 {
		t.Errorf("the second job starts from %d", second.shares[0].from.Next)
	}
}

func TestAnObjectIsInOneJobAtATime(t *testing.T) {
	q := newTestQueue(t, 10, 1<<20)
	q.put(0, "a")
	first := q.wantJob(map[int32]int{0: 1})
	q.put(1, "a", "b")
	q.wantJob(nil)
	q.commit(first)
	q.wantJob(map[int32]int{1: 2})
}

func TestAJobThatIsGivenBackMovesNothingAndComesAgain(t *testing.T) {
	q := newTestQueue(t, 10, 1<<20)
	q.put(0, "a", "b")
	q.giveBack(q.wantJob(map[int32]int{0: 2}), false)
	if next := q.checkpoints()[0].Next; next != 0 {
		t.Errorf("the checkpoint moved to %d", next)
	}
	q.wantJob(map[int32]int{0: 2})
}

func TestARecordOverTheByteLimitGoesAlone(t *testing.T) {
	q := newTestQueue(t, 10, 100)
	q.put(0, "a", "b")
	q.wantJob(map[int32]int{0: 1})
}

func TestMastersLeftUnsettledAreAJobOfTheirOwn(t *testing.T) {
	q := newTestQueue(t, 10, 1<<20)
	q.put(0, "a")
	j := q.next()
	q.succeed(j, j.batch(nil), batch.Applied{Unsettled: []sink.Object{{Bucket: "photos", Name: "a"}}})
	if q.idle() {
		t.Error("the queue is idle with a master to settle")
	}
	j = q.wantJob(map[int32]int{0: 0})
	if items := j.batch(nil).Items; len(items) != 1 {
		t.Errorf("the batch has %d items", len(items))
	}
	if q.commit(j); !q.idle() {
		t.Error("the queue is not idle")
	}
}

func TestDrainsGainOnNewEntriesButDoNotStarveThem(t *testing.T) {
	q := newTestQueue(t, 1, 1<<20)
	q.put(0, "a", "b", "c", "d")
	q.commit(q.next())
	q.wantDrain()
	drains := 0
	for range 2 * (drainsPerBatch + 1) {
		j := q.next()
		if j.drains {
			drains++
		}
		q.commit(j)
	}
	if drains != 2*drainsPerBatch || q.checkpoints()[0].Next != 3 {
		t.Errorf("%d drains, and the checkpoint is at %d", drains, q.checkpoints()[0].Next)
	}
}

func TestPollingWaitsWhileTheQueueIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newTestQueue(t, 1, 1<<20)
		for i := range lanes + 1 {
			q.put(0, fmt.Sprint(i))
		}
		room := make(chan struct{}, 1)
		go func() { q.awaitRoom(t.Context()); room <- struct{}{} }()
		if synctest.Wait(); len(room) > 0 {
			t.Fatal("a full queue has room")
		}
		q.commit(q.next())
		<-room
	})
}

func TestTheBacklogCountsWhatIsNotFetchedYet(t *testing.T) {
	q := newTestQueue(t, 10, 1<<20)
	q.put(0, "a", "b")
	sent := q.partitions[0].records[0].sent()
	q.noteEnds(map[int32]position.Log{0: {Stable: 5}}, time.Now())
	if got := q.backlog(); got.entries != 5 || !got.oldest.Equal(sent) {
		t.Errorf("the backlog is %+v, want 5 entries since %v", got, sent)
	}
	if q.commit(q.next()); q.backlog().entries != 3 {
		t.Errorf("the backlog is %+v, want 3 entries", q.backlog())
	}
}

func TestTheBudgetRefusesToDecompressMoreUntilTheNextPoll(t *testing.T) {
	budget := newDecompressBudget()
	if _, err := budget.Decompress(make([]byte, decompressedBytes), kgo.CodecNone); err != nil {
		t.Fatal(err)
	}
	if _, err := budget.Decompress(nil, kgo.CodecNone); !errors.Is(err, errOverBudget) {
		t.Errorf("over budget, the error is %v", err)
	}
	budget.reset()
	if _, err := budget.Decompress(nil, kgo.CodecNone); err != nil {
		t.Errorf("after a poll, the error is %v", err)
	}
}

func TestAfterAConflictNoJobStartsOutsideTheWorkersTurn(t *testing.T) {
	q := newTestQueue(t, 2, 1<<20)
	q.put(0, "a")
	j := q.next()
	q.fail(1, sink.ErrConflict)
	q.giveBack(j, false)
	q.wantJob(map[int32]int{})
	q.turns.ours = true
	q.wantJob(map[int32]int{0: 1})
}

func TestBatchesShrinkOnlyWhereThatLetsBothLanesRun(t *testing.T) {
	for _, c := range []struct {
		name                     string
		held, got, buckets, want int
	}{
		{"20,000 names", 2500, 35, 4, 300},
		{"a few hot objects", 50, 0, 4, 2500},
		{"too many buckets for a small batch", 2500, 35, 100, 2500},
	} {
		var o overlap
		if o.met(c.held, c.got); o.limit(2500, c.buckets) != c.want {
			t.Errorf("%s: the limit is %d, want %d", c.name, o.limit(2500, c.buckets), c.want)
		}
	}
}

func TestABatchGrowsWithItsBucketsUpToTheConfiguredLimit(t *testing.T) {
	for buckets, want := range map[int]int{4: 2500, 600: 6000, 5000: 10_000} {
		if got := batch.Fitting(10_000, buckets); got != want {
			t.Errorf("%d buckets: %d entries, want %d", buckets, got, want)
		}
	}
}

// newSpreadQueue holds one record for each of 600 buckets.
func newSpreadQueue(t *testing.T) testQueue {
	q := newTestQueue(t, 10_000, 12<<20)
	var records []*kgo.Record
	for i := range 600 {
		records = append(records, &kgo.Record{Offset: int64(i), Timestamp: time.Now().Add(-time.Hour), Value: sample.Object{Bucket: fmt.Sprint("bucket-", i), Name: "a"}.Put()})
	}
	q.add(0, records)
	return q
}

func TestAThinBatchOverManyBucketsWaitsForMoreButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newSpreadQueue(t)
		q.noteEnds(map[int32]position.Log{0: {Stable: 100_000}}, time.Now())
		// The partition that is behind sends nothing more, while the other trickles.
		for i := range 100 {
			time.AfterFunc(time.Duration(i)*10*time.Millisecond, func() {
				q.add(1, []*kgo.Record{{Offset: int64(i), Timestamp: time.Now(), Value: sample.Object{Bucket: "photos", Name: fmt.Sprint(i)}.Put()}})
			})
		}
		began := time.Now()
		if j := q.take(t.Context()); len(j.shares[0].records) != 600 || time.Since(began) != refillTime {
			t.Errorf("took %d records after %v, want all 600 after %v", len(j.shares[0].records), time.Since(began), refillTime)
		}
	})
}

func TestTheQueuedBucketsSizeTheNextBatch(t *testing.T) {
	q := newSpreadQueue(t)
	j := q.next()
	if j.maxEntries != 6000 {
		t.Errorf("a batch over 600 buckets may hold %d entries, want 6000", j.maxEntries)
	}
	q.commit(j)
	q.put(0, "a")
	if got := q.next().maxEntries; got != 2500 {
		t.Errorf("once they are applied, a batch may hold %d entries, want 2500", got)
	}
}
