package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/internal/worker/position"
)

const (
	readWithin = 8 * time.Second
	// One record batch a partition is enough, and a broker sends the first whatever its size.
	fetchPartitionBytes = 32 << 10
	fetchBytes          = 1 << 20
)

// stretch is the offsets of a partition that are not applied: from, up to but not including to.
type stretch struct{ from, to int64 }

// firstEntry is the oldest unapplied entry. Its offset is the stretch's end if there is none.
type firstEntry struct {
	offset int64
	sent   time.Time
}

func (r *Report) readLags(ctx context.Context, client *kgo.Client, seen position.Snapshot) {
	unapplied := map[int32]stretch{}
	for _, p := range r.Partitions {
		if log, exists := seen.Topic.Logs[p.Partition]; exists {
			from := max(*p.Next, log.Start)
			if seen.Recreated(p.Partition) {
				from = log.Start
			}
			unapplied[p.Partition] = stretch{from: min(from, log.Stable), to: log.Stable}
		}
	}
	firsts, err := firstEntries(ctx, client, r.Topic, unapplied)
	if err != nil {
		r.notef("the age of the oldest unapplied entry is unknown: %v", err)
	}
	entries, seconds, timed := int64(0), 0.0, true
	for i := range r.Partitions {
		p := &r.Partitions[i]
		left, exists := unapplied[p.Partition]
		if !exists {
			continue
		}
		first, found := firsts[p.Partition]
		p.LagEntries = new(left.to - max(left.from, first.offset))
		entries += *p.LagEntries
		switch {
		case *p.LagEntries == 0:
			p.LagSeconds = new(0.0)
		case found && first.sent.Unix() > 0:
			p.LagSeconds = new(max(0, r.Time.Sub(first.sent).Seconds()))
			seconds = max(seconds, *p.LagSeconds)
		default:
			timed = false
		}
	}
	if r.LagEntries = &entries; timed {
		r.LagSeconds = &seconds
	}
}

// firstEntries reads, outside the group and as a worker would, the first entry
// of each stretch. With an error it returns those that it found.
func firstEntries(ctx context.Context, like *kgo.Client, topic string, stretches map[int32]stretch) (map[int32]firstEntry, error) {
	firsts, wanted := map[int32]firstEntry{}, map[int32]kgo.Offset{}
	for partition, s := range stretches {
		if s.from < s.to {
			wanted[partition] = kgo.NewOffset().At(s.from)
		}
	}
	if len(wanted) == 0 {
		return firsts, nil
	}
	ctx, cancel := context.WithTimeout(ctx, readWithin)
	client, err := kgo.NewClient(append(slices.Clip(like.Opts()),
		kgo.WithContext(ctx),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: wanted}),
		// Retention may be removing the very entries asked for.
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// Without the markers, a tail of aborted records would look like a silent broker.
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(fetchBytes), kgo.FetchMaxPartitionBytes(fetchPartitionBytes), kgo.FetchMaxWait(100*time.Millisecond),
	)...)
	defer cancel()
	if err != nil {
		return firsts, fmt.Errorf("set up the Kafka client: %w", err)
	}
	defer client.Close()

	for want := len(wanted); len(firsts) < want; {
		fetches := client.PollFetches(ctx)
		fetches.EachRecord(func(record *kgo.Record) {
			end := stretches[record.Partition].to
			switch _, found := firsts[record.Partition]; {
			case found, record.Attrs.IsControl() && record.Offset+1 < end:
				return
			case record.Attrs.IsControl(), record.Offset >= end:
				firsts[record.Partition] = firstEntry{offset: end}
			default:
				firsts[record.Partition] = firstEntry{offset: record.Offset, sent: record.Timestamp}
			}
			client.PauseFetchPartitions(map[string][]int32{topic: {record.Partition}})
		})
		if err := fetches.Err(); err != nil && len(firsts) < want {
			return firsts, fmt.Errorf("read topic %q: %w", topic, err)
		}
	}
	return firsts, nil
}
