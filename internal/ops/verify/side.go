package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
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
	b := &bucket{name: name, processor: r.Processor, comparer: newComparer(r.dr, name)}
	var err error
	if b.source, _, err = r.source.record(ctx, name); err != nil {
		return nil, err
	}
	b.sink, b.sinkRecord, err = r.sink.record(ctx, name)
	return b, err
}

// identity is what a server says of itself and of its bucket records' collection.
type identity struct {
	Role       string `bson:"msg"`
	ReplicaSet string `bson:"setName"`
	Secondary  bool   `bson:"secondary"`
	Topology   struct {
		Process bson.ObjectID `bson:"processId"`
	} `bson:"topologyVersion"`

	database  string
	metastore []byte
}

func (s side) identify(ctx context.Context) (id identity, _ error) {
	err := attempt(ctx, "identify "+s.label, func(ctx context.Context) error {
		if err := s.DB.RunCommand(ctx, bson.D{{Key: "hello", Value: 1}}).Decode(&id); err != nil {
			return err
		}
		found, err := s.DB.ListCollectionSpecifications(ctx, bson.D{{Key: "name", Value: sink.Metastore}})
		if len(found) > 0 && found[0].UUID != nil {
			id.metastore = found[0].UUID.Data
		}
		if refusal, ok := errors.AsType[mongo.CommandError](err); ok && refusal.Name == "Unauthorized" {
			return nil // a role that may only find; the process id still tells
		}
		return err
	})
	id.database = s.DB.Name()
	return id, err
}

// isSameDatabase sees through two spellings of one address. A collection's UUID
// decides only where one database has several servers in front of it, since a
// sink that was seeded from a disk snapshot has its source's UUIDs.
func (id identity) isSameDatabase(other identity) bool {
	if id.database != other.database {
		return false
	}
	if !id.Topology.Process.IsZero() && id.Topology.Process == other.Topology.Process {
		return true
	}
	const router = "isdbgrid"
	indirect := id.Role == router || other.Role == router || (id.Secondary || other.Secondary) && id.ReplicaSet == other.ReplicaSet
	return indirect && id.metastore != nil && bytes.Equal(id.metastore, other.metastore)
}
