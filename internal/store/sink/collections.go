package sink

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// Our collections live in the sink's database, so that a backup takes them along
// with the data. Zenko takes any name without the leading "__" for a bucket.
const (
	checkpointsName = "__processor_checkpoints"
	controlName     = "__processor_control"
	guardsName      = "__processor_guards"
)

// SetUp creates the collections of this package.
func (s *Sink) SetUp(ctx context.Context) error {
	for _, name := range []string{checkpointsName, controlName, guardsName} {
		if err := s.Create(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// Create makes a collection and its indexes. That they exist already is no failure.
func (s *Sink) Create(ctx context.Context, name string, indexes ...mongo.IndexModel) error {
	if err := s.DB.CreateCollection(ctx, name); err != nil && !hasCode(err, codeNamespaceExists) {
		return fmt.Errorf("create collection %s: %w", name, err)
	}
	if len(indexes) == 0 {
		return nil
	}
	if _, err := s.DB.Collection(name).Indexes().CreateMany(ctx, indexes); err != nil && !hasCode(err, codeIndexExists) {
		return fmt.Errorf("create the indexes of %s: %w", name, err)
	}
	return nil
}

// PrepareBuckets creates the collections of those buckets that have a record
// and none yet, which a transaction that spans shards cannot do. It costs
// nothing for a bucket that it has seen before.
func (s *Sink) PrepareBuckets(ctx context.Context, names []string) error {
	unknown := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, known := s.collections.Load(name)
		return known
	})
	recorded, err := s.ExistingBuckets(ctx, unknown)
	if err != nil || len(recorded) == 0 {
		return err
	}
	present, err := s.DB.ListCollectionNames(ctx, bson.D{{Key: "name", Value: In(recorded)}})
	if err != nil {
		return fmt.Errorf("list the buckets' collections: %w", err)
	}
	slices.Sort(present)
	for _, name := range recorded {
		if _, found := slices.BinarySearch(present, name); !found {
			// A name that MongoDB rejects is found again by the batch, which parks its entries.
			if err := s.Create(ctx, name); err != nil && !hasCode(err, codeInvalidNamespace) {
				return err
			}
		}
		s.collections.Store(name, true)
	}
	return nil
}

// ForgetBuckets makes PrepareBuckets look again, in case a collection was dropped.
func (s *Sink) ForgetBuckets() { s.collections.Clear() }

// ExistingBuckets returns those of the names that have a record.
func (s *Sink) ExistingBuckets(ctx context.Context, names []string) ([]string, error) {
	if len(names) == 0 {
		return nil, nil
	}
	records, err := All[struct {
		Name string `bson:"_id"`
	}](ctx, s.DB.Collection(Metastore), bson.D{{Key: "_id", Value: In(names)}},
		options.Find().SetProjection(bson.D{{Key: "_id", Value: 1}}))
	if err != nil {
		return nil, fmt.Errorf("look for bucket records: %w", err)
	}
	existing := make([]string, len(records))
	for i, record := range records {
		existing[i] = record.Name
	}
	return existing, nil
}

// In matches any of the values, which stay values whatever they spell.
func In[T any](values []T) bson.D { return bson.D{{Key: "$in", Value: values}} }

// wholeReply lifts the limit of 101 documents on a query's first reply.
const wholeReply = 1 << 20

// All returns every document that a query finds, in as few round trips as their size allows.
func All[T any](ctx context.Context, from *mongo.Collection, filter bson.D, opts ...options.Lister[options.FindOptions]) ([]T, error) {
	cursor, err := from.Find(ctx, filter, append(opts, options.Find().SetBatchSize(wholeReply))...)
	if err != nil {
		return nil, err
	}
	var found []T
	err = cursor.All(ctx, &found)
	return found, err
}
