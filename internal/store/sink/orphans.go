package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// CloudServer deletes a bucket's collection and then its record. In between it
// looks like a bucket that has yet to get a collection, so a write may bring the
// collection back: an orphan, which breaks Zenko's usage counts. So no write
// creates one unawares, and each that we make is noted first, and watched.

const (
	// OrphanGrace is the age below which a collection is left alone, since its record may be about to commit.
	OrphanGrace = 5 * time.Second
	// adoptedAfter is how long a collection must live beside its record to be the
	// bucket's own. From then on it holds real data, and a lost record must not cost that.
	adoptedAfter = 10 * time.Minute
)

// made notes a bucket's collection that this program has created.
type made struct {
	Bucket string    `bson:"_id"`
	Format int       `bson:"format"`
	Time   time.Time `bson:"time"`
}

// NoCollectionError names buckets that need MakeCollections before they can be written.
type NoCollectionError struct{ Buckets []string }

func (e *NoCollectionError) Error() string {
	return "these buckets have no collection: " + strings.Join(e.Buckets, ", ")
}

// RequireCollections returns a *NoCollectionError unless all the buckets have
// one. Those that the transaction of ctx has read cannot be dropped until it ends.
func (s *Sink) RequireCollections(ctx context.Context, buckets []string) error {
	if len(buckets) == 0 {
		return nil
	}
	outside := mongo.NewSessionContext(ctx, nil) // a transaction may not list collections
	present, err := s.DB.ListCollectionNames(outside, bson.D{{Key: "name", Value: In(buckets)}}, options.ListCollections().SetBatchSize(wholeReply))
	if err != nil {
		return fmt.Errorf("list the buckets' collections: %w", err)
	}
	slices.Sort(present)
	missing := slices.DeleteFunc(slices.Clone(buckets), func(name string) bool {
		_, found := slices.BinarySearch(present, name)
		return found
	})
	if len(missing) > 0 {
		return &NoCollectionError{missing}
	}
	return nil
}

// MakeCollections creates buckets' collections, which DropOrphans then watches.
func (s *Sink) MakeCollections(ctx context.Context, buckets []string) error {
	for _, bucket := range buckets {
		err := s.Ask(ctx, func(ctx context.Context) error {
			note := made{Bucket: bucket, Format: Format, Time: time.Now()}
			if _, err := s.DB.Collection(madeName).ReplaceOne(ctx, ByID(bucket), note, options.Replace().SetUpsert(true)); err != nil {
				return fmt.Errorf("write to %s: %w", madeName, err)
			}
			return s.Create(ctx, bucket)
		})
		if hasCode(err, codeInvalidNamespace) {
			return &BadBucketError{Bucket: bucket, Err: err}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// DropOrphans drops the collections that we made more than grace ago and whose
// buckets have no record, and returns their names.
func (s *Sink) DropOrphans(ctx context.Context, grace time.Duration) (dropped []string, _ error) {
	notes, err := All[made](ctx, s.DB.Collection(madeName), bson.D{{Key: "time", Value: bson.D{{Key: "$lte", Value: time.Now().Add(-grace)}}}})
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", madeName, err)
	}
	names := make([]string, len(notes))
	for i, note := range notes {
		names[i] = note.Bucket
	}
	recorded, err := s.ExistingBuckets(ctx, names)
	if err != nil {
		return nil, err
	}
	for _, note := range notes {
		if _, hasRecord := slices.BinarySearch(recorded, note.Bucket); !hasRecord {
			if done, err := s.dropIfOrphan(ctx, note.Bucket); err != nil {
				return dropped, err
			} else if !done {
				continue
			}
			dropped = append(dropped, note.Bucket)
		} else if time.Since(note.Time) < adoptedAfter {
			continue
		}
		if _, err := s.DB.Collection(madeName).DeleteOne(ctx, note); err != nil {
			return dropped, fmt.Errorf("write to %s: %w", madeName, err)
		}
	}
	return dropped, nil
}

// dropIfOrphan looks for the record at the last moment, since the name can be taken again.
func (s *Sink) dropIfOrphan(ctx context.Context, bucket string) (bool, error) {
	collection, err := s.findCollection(ctx, bucket)
	if err != nil {
		return false, err
	}
	if recorded, err := s.ExistingBuckets(ctx, []string{bucket}); err != nil || len(recorded) > 0 {
		return false, err
	}
	return true, s.dropCollection(ctx, collection)
}

// findCollection returns nil if there is none.
func (s *Sink) findCollection(ctx context.Context, name string) (*mongo.CollectionSpecification, error) {
	found, err := s.DB.ListCollectionSpecifications(ctx, bson.D{{Key: "name", Value: name}})
	if err != nil {
		return nil, fmt.Errorf("look for collection %q: %w", name, err)
	}
	if len(found) == 0 {
		return nil, nil
	}
	return &found[0], nil
}

// dropCollection drops the very collection that was found: from MongoDB 6.0 on,
// a process that was frozen meanwhile cannot drop a later one of that name.
func (s *Sink) dropCollection(ctx context.Context, found *mongo.CollectionSpecification) error {
	if found == nil {
		return nil
	}
	command := bson.D{{Key: "drop", Value: found.Name}, {Key: "writeConcern", Value: s.writeConcern}}
	if s.wire >= dropByIDWire {
		command = append(command, bson.E{Key: "collectionUUID", Value: found.UUID})
	}
	if err := s.DB.RunCommand(ctx, command).Err(); err != nil && !hasCode(err, codeOtherCollection, codeNamespaceNotFound) {
		return fmt.Errorf("drop collection %q: %w", found.Name, err)
	}
	return nil
}
