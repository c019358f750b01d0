package conformance

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"mongo-processor/internal/store/sink"
)

// Seed inserts the case's bucket records and stored documents. Cases whose
// buckets differ can share a database.
func (c *Case) Seed(ctx context.Context, db *mongo.Database) error {
	contents := Contents{sink.Metastore: c.Buckets}
	for bucket, documents := range c.Stored {
		for _, document := range documents {
			contents[bucket] = append(contents[bucket], whole(document))
		}
	}
	for name, documents := range contents {
		if len(documents) == 0 {
			continue
		}
		if _, err := db.Collection(name).InsertMany(ctx, documents); err != nil {
			return fmt.Errorf("fill %s: %w", name, err)
		}
	}
	return nil
}

// Check compares the case's own buckets with its want, and looks at no others.
func (c *Case) Check(ctx context.Context, db *mongo.Database) ([]Difference, error) {
	own := c.collections()
	contents, err := read(ctx, db, func(name string) bool { return slices.Contains(own, name) })
	if err != nil {
		return nil, err
	}
	return c.Compare(contents), nil
}

// Strays names the collections that are neither the processor's own nor a
// bucket of one of the cases.
func Strays(ctx context.Context, db *mongo.Database, cases ...*Case) ([]string, error) {
	known := []string{sink.Metastore}
	for _, c := range cases {
		known = append(known, c.collections()...)
	}
	names, err := db.ListCollectionNames(ctx, bson.M{"name": bson.M{"$nin": known, "$not": bson.Regex{Pattern: "^__processor_"}}})
	if err != nil {
		return nil, fmt.Errorf("list the collections: %w", err)
	}
	return names, nil
}

func read(ctx context.Context, db *mongo.Database, wanted func(name string) bool) (Contents, error) {
	names, err := Strays(ctx, db)
	if err != nil {
		return nil, err
	}
	contents := Contents{}
	for _, name := range names {
		if !wanted(name) {
			continue
		}
		if contents[name], err = sink.All[bson.Raw](ctx, db.Collection(name), bson.D{}); err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
	}
	return contents, nil
}
