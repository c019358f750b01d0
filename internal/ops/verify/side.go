package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/internal/store/sink"
	"mongo-processor/object"
)

// side is one of the two databases.
type side struct {
	*sink.Sink
	// label is "the source" or "the sink", for errors.
	label string
}

// holdsObjects is false for Zenko's own buckets, which the stream does not mirror:
// the list of each account's buckets, and the parts of unfinished uploads.
func holdsObjects(bucket string) bool {
	return object.CheckBucketName(bucket) == nil && bucket != "users..bucket" && !strings.HasPrefix(bucket, "mpuShadowBucket")
}

// bucketNames lists the buckets that have a record, sorted.
func (s side) bucketNames(ctx context.Context) (names []string, _ error) {
	err := attempt(ctx, "list the buckets of "+s.label, func(ctx context.Context) error {
		names = nil
		records, err := sink.All[struct {
			Name string `bson:"_id"`
		}](ctx, s.DB.Collection(sink.Metastore), bson.D{{Key: "_id", Value: bson.D{{Key: "$gte", Value: ""}}}},
			options.Find().SetProjection(bson.D{{Key: "_id", Value: 1}}))
		for _, record := range records {
			if holdsObjects(record.Name) {
				names = append(names, record.Name)
			}
		}
		return err
	})
	slices.Sort(names)
	return names, err
}

var errBadRecord = errors.New("has a malformed record")

// record returns a bucket's record, parsed and as stored, or nil.
func (s side) record(ctx context.Context, name string) (*object.Bucket, bson.Raw, error) {
	var records []bson.Raw
	err := attempt(ctx, fmt.Sprintf("read the record of bucket %q on %s", name, s.label), func(ctx context.Context) (err error) {
		records, err = s.NewReader().Buckets(ctx, []string{name})
		return err
	})
	if err != nil || len(records) == 0 {
		return nil, nil, err
	}
	parsed, err := object.ParseBucket(records[0])
	if err != nil {
		return nil, nil, fmt.Errorf("bucket %q %w on %s: %w", name, errBadRecord, s.label, err)
	}
	return parsed, records[0], nil
}

func (r *run) readBucket(ctx context.Context, name string) (*bucket, error) {
	b := &bucket{name: name, processor: r.Processor, comparer: newComparer(r.mode, name)}
	var err error
	if b.source, b.sourceRecord, err = r.source.record(ctx, name); err != nil {
		return nil, err
	}
	b.sink, b.sinkRecord, err = r.sink.record(ctx, name)
	return b, err
}
