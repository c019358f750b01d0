package history

import (
	"context"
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
	if err := s.setExpiry(ctx, retention); err != nil {
		return err
	}
	coverage := sink.Coverage{Since: time.Now(), Retention: retention}
	if earlier := control.History; earlier != nil {
		if earlier.Retention == retention {
			return nil
		}
		// A longer retention does not bring back what has expired.
		coverage.Since = Start(*earlier, time.Now())
	}
	return s.sink.SetCoverage(ctx, &coverage)
}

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
