package history

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/internal/store/sink"
)

// cursorBatch keeps a reader that works on each row from leaving its cursor idle for long.
const cursorBatch = 2000

// Scope chooses some changes.
type Scope struct {
	// Bucket is empty for the whole site.
	Bucket string
	// Name, if set, chooses one object, and Prefix those whose names start so.
	Name, Prefix string
	// The changes are those after Since, and up to Until. A zero time sets no bound.
	Since, Until time.Time
}

// row is a change with its page's header.
type row struct {
	Format int       `bson:"format"`
	Time   time.Time `bson:"time"`
	Origin string    `bson:"origin"`
	Change change    `bson:"changes"`
}

// named matches a field against the scope's names, which stay text whatever they spell.
func (scope Scope) named(field string) bson.D {
	switch {
	case scope.Name != "":
		return bson.D{{Key: field, Value: scope.Name}}
	case scope.Prefix != "":
		return bson.D{{Key: field, Value: bson.Regex{Pattern: "^" + regexp.QuoteMeta(scope.Prefix)}}}
	default:
		return bson.D{}
	}
}

func (scope Scope) pages() bson.D {
	period := bson.D{{Key: "$gt", Value: scope.Since}}
	if !scope.Until.IsZero() {
		period = append(period, bson.E{Key: "$lte", Value: scope.Until})
	}
	filter := bson.D{{Key: "time", Value: period}}
	if scope.Bucket != "" {
		filter = append(filter, bson.E{Key: "bucket", Value: scope.Bucket})
	}
	return append(filter, scope.named("names")...)
}

// rows starts a pipeline that yields a row for each change in scope, less the fields left out.
func (scope Scope) rows(without ...string) []bson.D {
	return []bson.D{
		stage("$match", scope.pages()),
		stage("$unset", append(without, "names")),
		stage("$unwind", "$changes"),
		stage("$match", scope.named("changes.name")),
	}
}

func stage[T any](operator string, argument T) bson.D {
	return bson.D{{Key: operator, Value: argument}}
}

// each runs a pipeline and hands over its results one by one. An error of visit's is returned as it is.
func each[T any](ctx context.Context, s *Store, pipeline []bson.D, visit func(T) error) error {
	return eachRaw(ctx, s, pipeline, func(raw bson.Raw) error {
		var result T
		if err := bson.Unmarshal(slices.Clone(raw), &result); err != nil {
			return &readError{err}
		}
		return visit(result)
	})
}

// eachRaw is each with results that are valid only during their visit.
func eachRaw(ctx context.Context, s *Store, pipeline []bson.D, visit func(bson.Raw) error) error {
	cursor, err := s.collection.Aggregate(ctx, pipeline, options.Aggregate().SetAllowDiskUse(true).SetBatchSize(cursorBatch))
	if err != nil {
		return &readError{err}
	}
	defer sink.Within(context.WithoutCancel(ctx), time.Second, cursor.Close) //nolint:errcheck // else the cursor times out
	for cursor.Next(ctx) {
		if err := visit(cursor.Current); err != nil {
			return err
		}
	}
	if err := cursor.Err(); err != nil {
		return &readError{err}
	}
	return nil
}

// readError reads as one line of MongoDB's own words.
type readError struct{ err error }

func (e *readError) Error() string { return fmt.Sprintf("read the history: %s", sink.Cause(e.err)) }
func (e *readError) Unwrap() error { return e.err }
