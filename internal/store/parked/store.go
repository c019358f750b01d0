package parked

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/internal/store/sink"
)

const collectionName = "__processor_parked"

// Store is the parked entries of one sink. Its methods join the transaction of their context.
type Store struct {
	sink       *sink.Sink
	collection *mongo.Collection
}

// NewStore returns the store of a sink.
func NewStore(s *sink.Sink) *Store { return &Store{s, s.DB.Collection(collectionName)} }

var byOrder = bson.D{{Key: "order", Value: 1}}

// SetUp creates the collection and its indexes.
func (s *Store) SetUp(ctx context.Context) error {
	return s.sink.Create(ctx, collectionName,
		mongo.IndexModel{Keys: byOrder},
		mongo.IndexModel{Keys: bson.D{{Key: "state", Value: 1}, {Key: "bucket", Value: 1}, {Key: "order", Value: 1}}},
		mongo.IndexModel{Keys: byAwaited, Options: options.Index().SetPartialFilterExpression(inState(Waiting))},
		mongo.IndexModel{
			Keys:    bson.D{{Key: "name", Value: 1}, {Key: "bucket", Value: 1}},
			Options: options.Index().SetPartialFilterExpression(inState(Parked)),
		},
	)
}

func inState(state State) bson.D { return bson.D{{Key: "state", Value: state}} }

// mostBuckets is how many names Buckets returns.
const mostBuckets = 1000

// Buckets returns, sorted, the first thousand buckets that have entries in a state.
func (s *Store) Buckets(ctx context.Context, state State) ([]string, error) {
	names, err := sink.Values(ctx, s.collection, "bucket", inState(state), mostBuckets)
	if err != nil {
		return nil, fmt.Errorf("look for %s entries: %w", state, err)
	}
	return names, nil
}

// Among returns, sorted, those of the buckets that have entries in a state.
func (s *Store) Among(ctx context.Context, state State, names []string) ([]string, error) {
	names, err := sink.Distinct(ctx, s.collection, "bucket", append(inState(state), bson.E{Key: "bucket", Value: sink.In(names)}))
	if err != nil {
		return nil, fmt.Errorf("look for %s entries: %w", state, err)
	}
	return names, nil
}

// Count returns how many entries wait for a bucket, and how many are parked otherwise.
func (s *Store) Count(ctx context.Context) (parked, waiting int64, err error) {
	parked, err = s.collection.CountDocuments(ctx, bson.D{{Key: "state", Value: sink.In([]State{Parked, Superseded})}})
	if err == nil {
		waiting, err = s.collection.CountDocuments(ctx, inState(Waiting))
	}
	if err != nil {
		return 0, 0, fmt.Errorf("count the parked entries: %w", err)
	}
	return parked, waiting, nil
}

// Put stores entries, in place of any that were parked for the same records.
func (s *Store) Put(ctx context.Context, entries []*Entry) error {
	if len(entries) == 0 {
		return nil
	}
	writes := make([]mongo.WriteModel, len(entries))
	for i, entry := range entries {
		writes[i] = mongo.NewReplaceOneModel().SetFilter(bson.D{{Key: "_id", Value: entry.ID}}).SetReplacement(entry).SetUpsert(true)
	}
	if _, err := s.collection.BulkWrite(ctx, writes); err != nil {
		return fmt.Errorf("park entries: %w", err)
	}
	return nil
}

// ErrChanged means that entries were applied, superseded or discarded since they were read.
var ErrChanged = errors.New("the parked entries have changed since they were read")

// Take removes entries that are about to be applied. Of two transactions that
// take one entry, only one commits, which is what applies it once.
func (s *Store) Take(ctx context.Context, entries []*Entry) error {
	byState := map[State][]string{}
	for _, entry := range entries {
		byState[entry.State] = append(byState[entry.State], entry.ID)
	}
	for state, ids := range byState {
		result, err := s.collection.DeleteMany(ctx, append(inState(state), bson.E{Key: "_id", Value: sink.In(ids)}),
			options.DeleteMany().SetHint(bson.D{{Key: "_id", Value: 1}}))
		if err != nil {
			return fmt.Errorf("take parked entries: %w", err)
		}
		if int(result.DeletedCount) != len(ids) {
			return ErrChanged
		}
	}
	return nil
}

// Replayable returns, without their values, the entries in state Parked that
// are about any of the names in any of the buckets.
func (s *Store) Replayable(ctx context.Context, inBuckets, names []string) ([]*Entry, error) {
	filter := append(inState(Parked), bson.E{Key: "name", Value: sink.In(names)}, bson.E{Key: "bucket", Value: sink.In(inBuckets)})
	entries, err := sink.All[*Entry](ctx, s.collection, filter,
		options.Find().SetProjection(bson.D{{Key: "value", Value: 0}, {Key: "key", Value: 0}, {Key: "error", Value: 0}}))
	if err != nil {
		return nil, fmt.Errorf("look for parked entries to supersede: %w", err)
	}
	return entries, nil
}

// Supersede marks entries as overtaken by a later one.
func (s *Store) Supersede(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := s.collection.UpdateMany(ctx, bson.D{{Key: "_id", Value: sink.In(ids)}}, bson.D{{Key: "$set", Value: inState(Superseded)}})
	if err != nil {
		return fmt.Errorf("mark parked entries as superseded: %w", err)
	}
	return nil
}

// SupersedeBucket marks the bucket entries that were parked before an order.
func (s *Store) SupersedeBucket(ctx context.Context, bucket string, order int64) error {
	filter := append(inState(Parked), bson.D{{Key: "name", Value: ""}, {Key: "bucket", Value: bucket},
		{Key: "wholeBucket", Value: true}, {Key: "order", Value: bson.D{{Key: "$lt", Value: order}}}}...)
	if _, err := s.collection.UpdateMany(ctx, filter, bson.D{{Key: "$set", Value: inState(Superseded)}}); err != nil {
		return fmt.Errorf("mark parked entries as superseded: %w", err)
	}
	return nil
}

// RemoveRepeats removes the bucket entries that were parked, before an order, for
// naming an incarnation that is gone. It is for when that is deleted once more.
func (s *Store) RemoveRepeats(ctx context.Context, bucket, incarnation string, order int64) error {
	_, err := s.collection.DeleteMany(ctx, bson.D{{Key: "state", Value: sink.In([]State{Parked, Superseded})}, {Key: "bucket", Value: bucket},
		{Key: "order", Value: bson.D{{Key: "$lt", Value: order}}}, {Key: "wholeBucket", Value: true}, {Key: "cause", Value: Unsent}, {Key: "incarnation", Value: incarnation}})
	if err != nil {
		return fmt.Errorf("remove parked entries: %w", err)
	}
	return nil
}

func decode(cursor *mongo.Cursor) (*Entry, error) {
	var entry Entry
	if err := cursor.Decode(&entry); err != nil {
		return nil, fmt.Errorf("read a parked entry: %w", err)
	}
	return &entry, sink.CheckFormat("parked entry "+entry.ID, entry.Format)
}
