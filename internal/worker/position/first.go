package position

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/internal/kafka"
	"mongo-processor/internal/wire"
)

// firstWithin allows for a long run of heartbeats before the first entry.
const firstWithin = 8 * time.Second

// Stretch is some offsets of a partition: From, up to but not including To.
type Stretch struct{ From, To int64 }

// First is a stretch's first entry. Unless it is Found, Offset is how far there is none.
type First struct {
	Offset int64
	Sent   time.Time
	Found  bool
}

// FirstEntries reads, outside the group and as a worker would, up to the first
// entry of each stretch. Heartbeats and the markers of transactions are no
// entries. With an error it returns how far it got.
func FirstEntries(ctx context.Context, like *kgo.Client, topic string, stretches map[int32]Stretch) (map[int32]First, error) {
	firsts, unread := map[int32]First{}, map[int32]kgo.Offset{}
	for partition, s := range stretches {
		if firsts[partition] = (First{Offset: s.From}); s.From < s.To {
			unread[partition] = kgo.NewOffset().At(s.From)
		}
	}
	if len(unread) == 0 {
		return firsts, nil
	}
	ctx, cancel := context.WithTimeout(ctx, firstWithin)
	defer cancel()
	budget := kafka.NewBudget(like)
	client, err := kgo.NewClient(append(slices.Clip(like.Opts()),
		kgo.WithContext(ctx),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: maps.Clone(unread)}),
		// Retention may be removing the very entries asked for.
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// Without the markers, a tail of aborted records would look like a silent broker.
		kgo.KeepControlRecords(),
		// A broker sends the first record batch whatever its size, and mostly that will do.
		kgo.FetchMaxBytes(1<<20), kgo.FetchMaxPartitionBytes(32<<10), kgo.FetchMaxWait(100*time.Millisecond), kgo.WithDecompressor(budget),
	)...)
	if err != nil {
		return firsts, fmt.Errorf("set up the Kafka client: %w", err)
	}
	defer client.Close()

	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		budget.Reset()
		for r := range fetches.RecordsAll() {
			if _, wanted := unread[r.Partition]; !wanted {
				continue
			}
			end := stretches[r.Partition].To
			first := First{Offset: min(r.Offset+1, end)}
			if r.Offset < end && isEntry(r) {
				first = First{Offset: r.Offset, Sent: r.Timestamp, Found: true}
			}
			if firsts[r.Partition] = first; first.Found || first.Offset == end {
				delete(unread, r.Partition)
				client.PauseFetchPartitions(map[string][]int32{topic: {r.Partition}})
			}
		}
		for _, failed := range fetches.Errors() {
			if len(unread) > 0 && !errors.Is(failed.Err, kafka.ErrOverBudget) {
				return firsts, fmt.Errorf("read topic %q: %w", topic, failed.Err)
			}
		}
	}
	return firsts, nil
}

func isEntry(r *kgo.Record) bool {
	if r.Attrs.IsControl() {
		return false
	}
	entry, err := wire.Parse(r.Value)
	return err != nil || entry == nil || entry.Type != wire.Heartbeat
}
