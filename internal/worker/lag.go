package worker

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/internal/kafka"
	"mongo-processor/internal/observe/metrics"
	"mongo-processor/internal/worker/position"
)

// backlog is what a worker's partitions hold that is not applied yet.
type backlog struct {
	entries int64
	// oldest is the time of the oldest of them, if there are any.
	oldest time.Time
}

// lag is what outlasts an assignment.
type lag struct {
	// last is the backlog while no partition is claimed: first the one that was
	// given up, then the whole group's. So the lag grows through an outage or a pause.
	last atomic.Pointer[backlog]
	// retention is the topic's, or nil while it is unknown.
	retention atomic.Pointer[position.Retention]

	// oldest is the time of the oldest record at these offsets. Only measureGroup uses them.
	oldest  time.Time
	offsets map[int32]int64
}

func (l *lag) remember(b backlog) { l.last.Store(&b) }

// isSpare reports whether the group has given all its partitions to other members.
func (w *Worker) isSpare() bool {
	m := w.member.Load()
	return m != nil && m.joined.Load() && m.assigned.Load() == 0
}

func (w *Worker) measureLag() metrics.Lag {
	var b backlog
	if a := w.currentAssignment(); a != nil {
		b = a.queue.backlog()
	} else if w.isSpare() {
		w.lag.remember(b)
	} else if last := w.lag.last.Load(); last != nil {
		b = *last
	}
	if b.entries == 0 {
		return metrics.Lag{}
	}
	age := max(0, time.Since(b.oldest))
	measured := metrics.Lag{Seconds: age.Seconds(), Entries: b.entries}
	if retention := w.lag.retention.Load(); retention != nil && retention.Time > 0 {
		measured.RetentionUsed = min(1, float64(age)/float64(retention.Time))
	}
	return measured
}

// measureGroup takes the backlog from the group's offsets, which needs neither MongoDB nor a membership.
func (w *Worker) measureGroup(ctx context.Context, topic position.Topic) error {
	commits, err := position.ReadCommits(ctx, w.admin, w.cfg.GroupID, w.cfg.Topic)
	if err != nil {
		return err
	}
	var entries int64
	offsets := map[int32]int64{}
	for partition, log := range topic.Logs {
		next := log.Start
		if commit := commits[partition]; commit != nil {
			next = max(next, commit.Offset)
		}
		if next < log.Stable {
			offsets[partition], entries = next, entries+log.Stable-next
		}
	}
	if len(offsets) > 0 && !maps.Equal(offsets, w.lag.offsets) {
		oldest, err := w.readOldest(ctx, offsets)
		if err != nil {
			return err
		}
		w.lag.oldest = oldest
	}
	w.lag.offsets = offsets
	w.lag.remember(backlog{entries: entries, oldest: w.lag.oldest})
	return nil
}

// readOldest returns the earliest time among the records at the offsets, or now if they have none.
func (w *Worker) readOldest(ctx context.Context, offsets map[int32]int64) (time.Time, error) {
	options, err := kafka.ConsumerOptions(w.cfg.Kafka)
	if err != nil {
		return time.Time{}, err
	}
	unread := map[int32]kgo.Offset{}
	for partition, offset := range offsets {
		unread[partition] = kgo.NewOffset().At(offset)
	}
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	budget := newDecompressBudget()
	client, err := kgo.NewClient(append(options, kgo.WithContext(ctx),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{w.cfg.Topic: maps.Clone(unread)}),
		// A broker sends one record batch whatever the limit, and one will do.
		kgo.KeepControlRecords(), kgo.FetchMaxPartitionBytes(1), kgo.WithDecompressor(budget))...)
	if err != nil {
		return time.Time{}, err
	}
	defer client.Close()
	oldest := time.Now()
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		budget.reset()
		if ctx.Err() != nil && len(unread) == len(offsets) {
			return time.Time{}, ctx.Err()
		} else if ctx.Err() != nil {
			break
		}
		for r := range fetches.RecordsAll() {
			if _, first := unread[r.Partition]; !first {
				continue
			}
			delete(unread, r.Partition)
			client.PauseFetchPartitions(map[string][]int32{w.cfg.Topic: {r.Partition}})
			if r.Timestamp.Unix() > 0 && r.Timestamp.Before(oldest) {
				oldest = r.Timestamp
			}
		}
	}
	return oldest, nil
}
