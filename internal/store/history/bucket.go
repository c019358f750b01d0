package history

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/stream"
	"mongo-processor/internal/wire"
)

// Event is what happened to a bucket's record.
type Event string

// The events. Replaced is another incarnation in the place of the one that was there.
const (
	Created  Event = "created"
	Updated  Event = "updated"
	Deleted  Event = "deleted"
	Replaced Event = "replaced"
)

// bucketChange is one change to a bucket's record. It has a page to itself.
type bucketChange struct {
	Event Event `bson:"event"`
	// Before is absent if the bucket was created.
	Before bson.Raw `bson:"before,omitempty"`
	Fields []string `bson:"fields,omitempty"`
	Record *Source  `bson:"record,omitempty"`
}

// RecordBucket stores a change to a bucket's record in __metastore, in the transaction
// of ctx, which must have read it. Nil stands for no record, and for no Kafka record.
func (s *Store) RecordBucket(ctx context.Context, origin, name string, before, after bson.Raw, record *stream.Record) error {
	c := &bucketChange{Before: before, Record: sourceOf(record)}
	switch {
	case slices.Equal(before, after):
		return nil
	case before == nil:
		c.Event = Created
	case after == nil:
		c.Event = Deleted
	case wire.Incarnation(before) != wire.Incarnation(after):
		c.Event = Replaced
	default:
		c.Event, c.Fields = Updated, cutFields(ChangedSettings(before, after))
	}
	p := newPage(ctx, origin)
	p.Bucket, p.OfBucket = name, c
	if _, err := s.collection.InsertOne(ctx, p); err != nil {
		return fmt.Errorf("record the history: %w", err)
	}
	return nil
}

// ChangedSettings names, in order, what differs between two records of a bucket.
func ChangedSettings(before, after bson.Raw) []string {
	fields := rawdoc.ChangedFields(before, after)
	a, b := rawdoc.Get(before, "value"), rawdoc.Get(after, "value")
	if a.Type == bson.TypeEmbeddedDocument && b.Type == a.Type {
		fields = append(slices.DeleteFunc(fields, func(name string) bool { return name == "value" }), rawdoc.ChangedFields(a.Value, b.Value)...)
	}
	slices.Sort(fields)
	return fields
}

// BucketEntry is what one entry, or one command, did to a bucket's record.
type BucketEntry struct {
	Time   time.Time
	Event  Event
	Fields []string
	Origin string
}

// ofBuckets starts a pipeline that yields the pages of the changes to records in a scope's bucket and period.
func (scope Scope) ofBuckets() []bson.D {
	scope.Name, scope.Prefix = "", ""
	return []bson.D{stage("$match", append(scope.pages(), bson.E{Key: "ofBucket", Value: bson.M{"$exists": true}}))}
}

// BucketEntries visits the changes to the record of a scope's bucket, oldest first.
func (s *Store) BucketEntries(ctx context.Context, scope Scope, visit func(BucketEntry) error) error {
	pipeline := append(scope.ofBuckets(), stage("$unset", "ofBucket.before"), stage("$sort", bson.D{{Key: "clusterTime", Value: 1}, {Key: "_id", Value: 1}}))
	return each(ctx, s, pipeline, func(p page) error {
		return visit(BucketEntry{Time: p.Time, Event: p.OfBucket.Event, Fields: p.OfBucket.Fields, Origin: p.Origin})
	})
}

// BucketPast is a bucket in which something has changed since an instant.
type BucketPast struct {
	Name string
	// RecordChanged is false if only its objects have. Otherwise Then is its
	// record at that instant, and nil if there was none.
	RecordChanged bool
	Then          bson.Raw
}

// BucketPasts returns the buckets that have changed in a scope's period, by name.
func (s *Store) BucketPasts(ctx context.Context, scope Scope) ([]BucketPast, error) {
	scope.Name, scope.Prefix = "", ""
	var pasts []BucketPast
	// Documents compare field by field and $min ignores null, so it finds the
	// record's first change. The _id orders those of one transaction.
	dated := bson.D{{Key: "at", Value: "$clusterTime"}, {Key: "id", Value: "$_id"}, {Key: "before", Value: "$ofBucket.before"}}
	pipeline := []bson.D{
		stage("$match", scope.pages()),
		stage("$group", bson.M{"_id": "$bucket", "format": bson.M{"$max": "$format"},
			"first": bson.M{"$min": bson.M{"$cond": bson.A{"$ofBucket", dated, nil}}}}),
		stage("$sort", bson.M{"_id": 1}),
	}
	type group struct {
		Name   string        `bson:"_id"`
		Format int           `bson:"format"`
		First  *bucketChange `bson:"first"`
	}
	err := each(ctx, s, pipeline, func(g group) error {
		past := BucketPast{Name: g.Name, RecordChanged: g.First != nil}
		if past.RecordChanged {
			past.Then = g.First.Before
		}
		pasts = append(pasts, past)
		return sink.CheckFormat("the history", g.Format)
	})
	return pasts, err
}
