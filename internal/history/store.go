package history

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/internal/sink"
)

const (
	collectionName = "__processor_history"
	expiryIndex    = "expiry"
)

// ErrOff says why a sink has no coverage.
var ErrOff = errors.New("the sink keeps no history: history.retention has never been set, or a writer has run without it since")

// Store is the history of one sink.
type Store struct {
	sink       *sink.Sink
	collection *mongo.Collection
}

// NewStore returns the history of a sink.
func NewStore(s *sink.Sink) *Store { return &Store{s, s.DB.Collection(collectionName)} }

// SetUp switches the history on, or changes its retention.
func (s *Store) SetUp(ctx context.Context, retention time.Duration) error {
	if err := s.sink.RequireTransactions("history.retention", "to record a change together with making it"); err != nil {
		return err
	}
	control, err := s.sink.Control(ctx)
	if err != nil {
		return err
	}
	earlier := control.History
	// At no moment may the sink claim more than the index keeps, so a shorter retention is claimed first.
	if earlier != nil && retention < earlier.Retention {
		if err := s.sink.SetCoverage(ctx, &sink.Coverage{Since: Start(*earlier, time.Now()), Retention: retention}); err != nil {
			return err
		}
	}
	if err := s.setExpiry(ctx, retention); err != nil {
		return err
	}
	switch {
	case earlier == nil:
		return s.sink.SetCoverage(ctx, &sink.Coverage{Since: time.Now(), Retention: retention})
	case retention > earlier.Retention:
		// A longer retention does not bring back what has expired.
		return s.sink.SetCoverage(ctx, &sink.Coverage{Since: Start(*earlier, time.Now()), Retention: retention})
	default:
		return nil
	}
}

// Stamp writes an instant in the local zone, to the millisecond as the history has it.
func Stamp(instant time.Time) string { return instant.Local().Format("2006-01-02T15:04:05.000Z07:00") }

// Start is the earliest instant after which every change is still recorded.
func Start(coverage sink.Coverage, now time.Time) time.Time {
	if expired := now.Add(-coverage.Retention); expired.After(coverage.Since) {
		return expired
	}
	return coverage.Since
}

// setExpiry drops and rebuilds the TTL index to change it, since the readWrite role lacks collMod.
func (s *Store) setExpiry(ctx context.Context, retention time.Duration) error {
	err := s.sink.Create(ctx, collectionName,
		mongo.IndexModel{Keys: bson.D{{Key: "bucket", Value: 1}, {Key: "time", Value: 1}}},
		mongo.IndexModel{Keys: bson.D{{Key: "bucket", Value: 1}, {Key: "names", Value: 1}}},
	)
	if err != nil {
		return err
	}
	seconds := int32(min(math.Ceil(retention.Seconds()), math.MaxInt32))
	indexes, err := s.collection.Indexes().ListSpecifications(ctx)
	if err != nil {
		return fmt.Errorf("list the indexes of %s: %w", collectionName, err)
	}
	outdated := slices.ContainsFunc(indexes, func(index mongo.IndexSpecification) bool {
		return index.Name == expiryIndex && (index.ExpireAfterSeconds == nil || *index.ExpireAfterSeconds != seconds)
	})
	if outdated {
		if err := s.collection.Indexes().DropOne(ctx, expiryIndex); err != nil && !sink.IsNoIndex(err) {
			return fmt.Errorf("drop the expiry index of %s: %w", collectionName, err)
		}
	}
	return s.sink.Create(ctx, collectionName, mongo.IndexModel{
		Keys:    bson.D{{Key: "time", Value: 1}},
		Options: options.Index().SetName(expiryIndex).SetExpireAfterSeconds(seconds),
	})
}
