package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/internal/wire"
	"mongo-processor/internal/worker/position"
)

const (
	readWithin          = 8 * time.Second
	fetchPartitionBytes = 128 << 10
	fetchBytes          = 1 << 20
	// countedBytes is how much of a partition's entries is read to count them. Beyond it, every offset counts.
	countedBytes = 1 << 20
)

// stretch is some offsets of a partition, and what a reading has found there.
type stretch struct {
	// from is the first offset that is not read yet, and to the one after the last.
	from, to int64

	entries int64
	bytes   int
	// sent is the time of the first entry.
	sent         time.Time
	hasHeartbeat bool
}

// atMost is the entries that were read, and the offsets that were not.
func (s *stretch) atMost() int64 { return s.entries + s.to - s.from }

func (s *stretch) note(record *kgo.Record) {
	if s.from = min(record.Offset+1, s.to); record.Offset >= s.to || record.Attrs.IsControl() {
		return
	}
	if entry, err := wire.Parse(record.Value); err == nil && entry != nil && entry.Type == wire.Heartbeat {
		s.hasHeartbeat = true
		return
	}
	if s.entries++; s.entries == 1 {
		s.sent = record.Timestamp
	}
	s.bytes += 1 + len(record.Value)
}

// readLags also reports whether it met a heartbeat.
func (r *Report) readLags(ctx context.Context, client *kgo.Client, seen position.Snapshot) (metHeartbeat bool) {
	unapplied, uncommitted := map[int32]*stretch{}, map[int32]*stretch{}
	for _, p := range r.Partitions {
		if log, exists := seen.Topic.Logs[p.Partition]; exists {
			from := max(*p.Next, log.Start)
			if seen.Recreated(p.Partition) {
				from = log.Start
			}
			unapplied[p.Partition] = &stretch{from: min(from, log.Stable), to: log.Stable}
			uncommitted[p.Partition] = &stretch{from: log.Stable, to: log.End}
		}
	}
	if err := readStretches(ctx, client, r.Topic, kgo.ReadCommitted(), unapplied, countedBytes); err != nil {
		r.notef("the unapplied entries were not all read, so offsets are counted for them: %v", err)
	}
	// What cannot be read counts as an open transaction.
	_ = readStretches(ctx, client, r.Topic, kgo.ReadUncommitted(), uncommitted, 1)

	entries, seconds, timed := int64(0), 0.0, true
	for i := range r.Partitions {
		p := &r.Partitions[i]
		left, exists := unapplied[p.Partition]
		if !exists {
			continue
		}
		if uncommitted[p.Partition].atMost() > 0 {
			p.OpenTransaction = &left.to
			r.notef("partition %d has an open transaction at offset %d; what follows is not counted until it ends", p.Partition, left.to)
		}
		metHeartbeat = metHeartbeat || left.hasHeartbeat
		p.LagEntries = new(left.atMost())
		entries += *p.LagEntries
		switch {
		case *p.LagEntries == 0:
			p.LagSeconds = new(0.0)
		case left.sent.Unix() > 0:
			p.LagSeconds = new(max(0, r.Time.Sub(left.sent).Seconds()))
			seconds = max(seconds, *p.LagSeconds)
		default:
			timed = false
		}
	}
	if r.LagEntries = &entries; timed {
		r.LagSeconds = &seconds
	}
	return metHeartbeat
}

// readStretches reads each one, outside the group, to its end or until it has met enough bytes of entries.
func readStretches(ctx context.Context, like *kgo.Client, topic string, isolation kgo.IsolationLevel, stretches map[int32]*stretch, enough int) error {
	starts, unfinished := map[int32]kgo.Offset{}, map[int32]*stretch{}
	for partition, s := range stretches {
		if s.from < s.to {
			starts[partition], unfinished[partition] = kgo.NewOffset().At(s.from), s
		}
	}
	if len(unfinished) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, readWithin)
	defer cancel()
	client, err := kgo.NewClient(append(slices.Clip(like.Opts()),
		kgo.WithContext(ctx),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts}),
		// Retention may be removing the very entries asked for.
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(isolation),
		// Without the markers, a tail of aborted records would look like a silent broker.
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(fetchBytes), kgo.FetchMaxPartitionBytes(fetchPartitionBytes), kgo.FetchMaxWait(100*time.Millisecond),
	)...)
	if err != nil {
		return fmt.Errorf("set up the Kafka client: %w", err)
	}
	defer client.Close()

	for len(unfinished) > 0 {
		fetches := client.PollFetches(ctx)
		for record := range fetches.RecordsAll() {
			s := unfinished[record.Partition]
			if s == nil {
				continue
			}
			if s.note(record); s.from == s.to || s.bytes >= enough {
				delete(unfinished, record.Partition)
				client.PauseFetchPartitions(map[string][]int32{topic: {record.Partition}})
			}
		}
		if err := fetches.Err(); err != nil && len(unfinished) > 0 {
			return fmt.Errorf("read topic %q: %w", topic, err)
		}
	}
	return nil
}
