package parked

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/internal/store/sink"
)

// bucketsPerDrain stays below the 200 index scans that MongoDB merges without sorting.
const bucketsPerDrain = 100

// Drainer is a worker, as far as that decides which waiting entries it applies:
// those of its topic or its mode. Any other would be stored under the wrong rules.
type Drainer struct{ Topic, Mode string }

// HasReady reports whether NextReady would return anything.
func (s *Store) HasReady(ctx context.Context, by Drainer) (bool, error) {
	entries, err := s.NextReady(ctx, by, 1, 1)
	return len(entries) > 0, err
}

// NextReady returns the oldest waiting entries whose buckets now exist, up to
// the limits but at least one if there is any.
func (s *Store) NextReady(ctx context.Context, by Drainer, maxEntries, maxBytes int) ([]*Entry, error) {
	waiting, err := s.Buckets(ctx, Waiting)
	if err != nil {
		return nil, err
	}
	existing, err := s.sink.ExistingBuckets(ctx, waiting)
	if err != nil {
		return nil, err
	}
	for buckets := range slices.Chunk(existing, bucketsPerDrain) {
		if entries, err := s.waitingIn(ctx, buckets, by, maxEntries, maxBytes); err != nil || len(entries) > 0 {
			return entries, err
		}
	}
	return nil, nil
}

func (s *Store) waitingIn(ctx context.Context, buckets []string, by Drainer, maxEntries, maxBytes int) ([]*Entry, error) {
	filter := append(inState(Waiting), bson.E{Key: "bucket", Value: sink.In(buckets)},
		bson.E{Key: "$or", Value: []bson.D{{{Key: "topic", Value: by.Topic}}, {{Key: "mode", Value: by.Mode}}}})
	cursor, err := s.collection.Find(ctx, filter, options.Find().SetSort(byOrder).SetLimit(int64(maxEntries)).SetBatchSize(int32(maxEntries)))
	if err != nil {
		return nil, fmt.Errorf("read waiting entries: %w", err)
	}
	defer cursor.Close(ctx) //nolint:errcheck // the server ends it anyway
	var entries []*Entry
	for size := 0; size < maxBytes && cursor.Next(ctx); size += len(cursor.Current) {
		entry, err := decode(cursor)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	if err := cursor.Err(); err != nil {
		return nil, fmt.Errorf("read waiting entries: %w", err)
	}
	return entries, nil
}
