package parked

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/store/buckets"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/wire"
	"mongo-processor/object"
)

// bucketsPerDrain keeps a query quick to plan.
const bucketsPerDrain = 100

// byAwaited puts the entries for one incarnation together, and in order.
var byAwaited = bson.D{{Key: "bucket", Value: 1}, {Key: "incarnation", Value: 1}, {Key: "order", Value: 1}}

// Drainer is a worker, as far as that decides which waiting entries it applies:
// those of its topic or its mode. Any other would be stored under the wrong rules.
type Drainer struct{ Topic, Mode string }

// HasReady reports whether NextReady would return anything.
func (s *Store) HasReady(ctx context.Context, by Drainer) (bool, error) {
	entries, err := s.NextReady(ctx, by, 1, 1)
	return len(entries) > 0, err
}

// NextReady returns waiting entries whose bucket has arrived or has been deleted,
// each bucket's oldest first, up to the limits but at least one if there is any.
func (s *Store) NextReady(ctx context.Context, by Drainer, maxEntries, maxBytes int) ([]*Entry, error) {
	ledger := buckets.NewStore(s.sink)
	names, err := s.Buckets(ctx, Waiting)
	if len(names) == MostBuckets {
		// Any number of missing buckets can be named, so start from those that there are.
		if names, err = ledger.Known(ctx); err == nil {
			names, err = s.Among(ctx, Waiting, names)
		}
	}
	if err != nil {
		return nil, err
	}
	for awaited := range slices.Chunk(names, bucketsPerDrain) {
		existing, err := s.sink.NewReader().Buckets(ctx, awaited)
		if err != nil {
			return nil, fmt.Errorf("read the bucket records: %w", err)
		}
		ready, err := ledger.Gone(ctx, awaited)
		if err != nil {
			return nil, err
		}
		for _, record := range existing {
			name := rawdoc.Text(rawdoc.Get(record, "_id"))
			ready[name] = append(ready[name], "", wire.Incarnation(record))
		}
		if entries, err := s.waitingFor(ctx, ready, by, maxEntries, maxBytes); err != nil || len(entries) > 0 {
			return entries, err
		}
	}
	return nil, nil
}

// Queued returns those of the awaited buckets that exist, and for which entries
// still wait that they will take.
func (s *Store) Queued(ctx context.Context, awaited []string, existing map[string]*object.Bucket) (map[string]bool, error) {
	queued := map[string]bool{}
	for awaited := range slices.Chunk(awaited, bucketsPerDrain) {
		ready := map[string][]string{}
		for _, name := range awaited {
			if bucket := existing[name]; bucket != nil {
				ready[name] = []string{"", bucket.Incarnation}
			}
		}
		// A page at a time, since one bucket can have millions.
		for len(ready) > 0 {
			page, err := sink.All[Entry](ctx, s.collection, awaiting(ready),
				options.Find().SetSort(byAwaited).SetLimit(10*int64(len(ready))).SetProjection(bson.D{{Key: "bucket", Value: 1}}))
			if err != nil {
				return nil, fmt.Errorf("look for waiting entries: %w", err)
			}
			if len(page) == 0 {
				break
			}
			for _, entry := range page {
				queued[entry.Bucket] = true
				delete(ready, entry.Bucket)
			}
		}
	}
	return queued, nil
}

// awaiting matches the entries that wait for given incarnations, by bucket. ""
// stands for the entries that name none.
func awaiting(incarnations map[string][]string) bson.D {
	var all []*string
	var pairs []bson.D
	for name, ids := range incarnations {
		own := make([]*string, len(ids))
		for i := range ids {
			if ids[i] != "" {
				own[i] = &ids[i]
			}
		}
		all, pairs = append(all, own...), append(pairs, bson.D{{Key: "bucket", Value: name}, {Key: "incarnation", Value: sink.In(own)}})
	}
	// The lists bound one scan of the index, and the pairs are what is meant.
	return append(inState(Waiting), bson.E{Key: "bucket", Value: sink.In(slices.Collect(maps.Keys(incarnations)))},
		bson.E{Key: "incarnation", Value: sink.In(all)}, bson.E{Key: "$nor", Value: []bson.D{{{Key: "$nor", Value: pairs}}}})
}

func (s *Store) waitingFor(ctx context.Context, ready map[string][]string, by Drainer, maxEntries, maxBytes int) ([]*Entry, error) {
	if len(ready) == 0 {
		return nil, nil
	}
	filter := append(awaiting(ready), bson.E{Key: "$or", Value: []bson.D{{{Key: "topic", Value: by.Topic}}, {{Key: "mode", Value: by.Mode}}}})
	return s.read(ctx, filter, options.Find().SetSort(byAwaited).SetLimit(int64(maxEntries)).SetBatchSize(int32(maxEntries)), maxBytes)
}
