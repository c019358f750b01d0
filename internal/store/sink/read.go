package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/object"
	"mongo-processor/processor"
)

const (
	// spansPerQuery is the most points, and the most ranges, in a query. It keeps
	// planning linear, and a query below 16 MiB even with 4 KiB keys.
	spansPerQuery = 1000
	// spareVersions is how many versions an object may have on average, beyond
	// those needed, for one query to read all the ranges whole.
	spareVersions = 8
	// sharedScans is how often such a query is tried before each range gets a limit of its own.
	sharedScans = 2
	// unbudgetedScanBytes stops a scan of very large versions, most of them spare,
	// where there is no smaller batch to fall back on.
	unbudgetedScanBytes = 12 << 20
)

// Reader is a processor.Store on the sink, for one transaction: it reads each
// bucket record once.
type Reader struct {
	// Budget, unless zero, is how many bytes it may read before it returns ErrTooLarge.
	Budget int

	sink    *Sink
	records map[string]bson.Raw
	spent   int
}

// NewReader returns a reader that has read nothing.
func (s *Sink) NewReader() *Reader { return &Reader{sink: s, records: map[string]bson.Raw{}} }

// Buckets implements processor.Store.
func (r *Reader) Buckets(ctx context.Context, names []string) ([]bson.Raw, error) {
	var unread []string
	for _, name := range names {
		if _, read := r.records[name]; !read {
			unread, r.records[name] = append(unread, name), nil
		}
	}
	if len(unread) > 0 {
		cursor, err := r.sink.DB.Collection(Metastore).Find(ctx, bson.D{{Key: "_id", Value: In(unread)}}, options.Find().SetBatchSize(wholeReply))
		if err != nil {
			return nil, err
		}
		for cursor.Next(ctx) {
			r.records[rawdoc.Text(rawdoc.Get(cursor.Current, "_id"))] = slices.Clone(cursor.Current)
		}
		if err := cursor.Err(); err != nil {
			return nil, err
		}
	}
	var records []bson.Raw
	for _, name := range names {
		if record := r.records[name]; record != nil {
			records = append(records, record)
		}
	}
	return records, nil
}

// Usable returns, by name, the buckets that exist and whose records can be used.
func (r *Reader) Usable(ctx context.Context, names []string) (map[string]*object.Bucket, error) {
	records, err := r.Buckets(ctx, names)
	if err != nil {
		return nil, fmt.Errorf("read the bucket records: %w", err)
	}
	usable := map[string]*object.Bucket{}
	for _, record := range records {
		if bucket, err := object.ParseBucket(record); err == nil { // else the pipeline says what is wrong
			usable[bucket.Name] = bucket
		}
	}
	return usable, nil
}

// BadBucketError reports a bucket whose name MongoDB rejects.
type BadBucketError struct {
	Bucket string
	Err    error
}

func (e *BadBucketError) Error() string { return "MongoDB refused the bucket's name: " + Cause(e.Err) }

// Read implements processor.Store.
func (r *Reader) Read(ctx context.Context, bucket string, spans []*processor.Span) error {
	from := r.sink.DB.Collection(bucket)
	slices.SortFunc(spans, func(a, b *processor.Span) int { return strings.Compare(a.From, b.From) })
	// Spans that are left after a scan are behind an object with many versions.
	var err error
	for attempt := 0; attempt < sharedScans && len(spans) > 0 && err == nil; attempt++ {
		spans, err = r.scan(ctx, from, spans)
	}
	if err == nil && len(spans) > 0 {
		err = r.probe(ctx, from, spans)
	}
	if hasCode(err, codeShardedJoin, codeShardedSubJoin) && !r.sink.cannotJoin.Swap(true) {
		// Before MongoDB 8.0, a transaction cannot join a sharded collection.
		return errors.Join(ErrConflict, err)
	}
	if hasCode(err, codeInvalidNamespace) {
		return &BadBucketError{Bucket: bucket, Err: err}
	}
	return err
}

var byID = rawdoc.Document(rawdoc.Field{Name: "_id", Value: rawdoc.Int(1)}).Value

// scan answers points and ranges with one pass over the _id index, and returns
// the spans that it did not reach before its limit.
func (r *Reader) scan(ctx context.Context, from *mongo.Collection, spans []*processor.Span) (unanswered []*processor.Span, _ error) {
	for len(spans) > 0 {
		chunk := firstQuery(spans)
		spans = spans[len(chunk):]
		filter, limit := spanFilter(chunk)
		// Without the hint MongoDB plans each branch of the $or apart, at twice the cost.
		documents, cut, err := r.documents(ctx, r.Budget == 0, func() (*mongo.Cursor, error) {
			return from.Find(ctx, filter, options.Find().SetHint(bson.Raw(byID)).SetSort(bson.Raw(byID)).
				SetLimit(int64(limit)).SetBatchSize(wholeReply))
		})
		if err != nil {
			return nil, err
		}
		for _, span := range chunk {
			span.Found = within(documents, span)
			span.More = (cut || len(documents) == limit) && documents[len(documents)-1].ID < span.To
			if span.More && len(span.Found) < span.Enough {
				unanswered = append(unanswered, span)
			}
		}
	}
	return unanswered, nil
}

// firstQuery returns as many of the leading spans as one scan takes.
func firstQuery(spans []*processor.Span) []*processor.Span {
	points := 0
	for i, span := range spans {
		if span.From == span.To {
			points++
		}
		if ranges := i + 1 - points; max(points, ranges) > spansPerQuery {
			return spans[:i]
		}
	}
	return spans
}

func spanFilter(spans []*processor.Span) (filter bson.Raw, limit int) {
	var points, branches []bson.RawValue
	match := func(operators ...rawdoc.Field) {
		branches = append(branches, rawdoc.Document(rawdoc.Field{Name: "_id", Value: rawdoc.Document(operators...)}))
	}
	limit = 4 * spareVersions
	for _, span := range spans {
		limit += span.Enough
		if span.From == span.To {
			points = append(points, rawdoc.String(span.From))
			continue
		}
		limit += spareVersions
		match(rawdoc.Field{Name: "$gte", Value: rawdoc.String(span.From)}, rawdoc.Field{Name: "$lte", Value: rawdoc.String(span.To)})
	}
	if len(points) > 0 {
		match(rawdoc.Field{Name: "$in", Value: rawdoc.Array(points...)})
	}
	return rawdoc.Document(rawdoc.Field{Name: "$or", Value: rawdoc.Array(branches...)}).Value, limit
}

// probe reads the start of each span under a limit of its own, still in one
// round trip for many. It costs MongoDB some eight times what scan does.
func (r *Reader) probe(ctx context.Context, from *mongo.Collection, spans []*processor.Span) error {
	if r.sink.cannotJoin.Load() {
		for alone := range slices.Chunk(spans, 1) {
			if _, err := r.scan(ctx, from, alone); err != nil {
				return err
			}
		}
		return nil
	}
	// Spans are sent by limit, so that one that needs many documents does not raise it for all.
	byLimit := map[int][]*processor.Span{}
	for _, span := range spans {
		limit := 2
		for limit < span.Enough {
			limit *= 4
		}
		byLimit[limit] = append(byLimit[limit], span)
	}
	for limit, spans := range byLimit {
		for chunk := range slices.Chunk(spans, spansPerQuery) {
			documents, _, err := r.documents(ctx, false, func() (*mongo.Cursor, error) {
				return from.Aggregate(ctx, probePipeline(from.Name(), chunk, limit), options.Aggregate().SetBatchSize(wholeReply))
			})
			if err != nil {
				return err
			}
			slices.SortFunc(documents, func(a, b processor.Document) int { return strings.Compare(a.ID, b.ID) })
			documents = slices.CompactFunc(documents, func(a, b processor.Document) bool { return a.ID == b.ID })
			for _, span := range chunk {
				found := within(documents, span)
				span.Found, span.More = found[:min(len(found), limit)], len(found) >= limit
			}
		}
	}
	return nil
}

// probePipeline turns any one document of the collection, which a scan has shown
// not to be empty, into a row for each span, and joins each row with its range.
func probePipeline(collection string, spans []*processor.Span, limit int) mongo.Pipeline {
	bounds := make([]bson.D, len(spans))
	for i, span := range spans {
		bounds[i] = bson.D{{Key: "from", Value: span.From}, {Key: "to", Value: span.To}}
	}
	inRange := bson.D{{Key: "$and", Value: bson.A{
		bson.D{{Key: "$gte", Value: bson.A{"$_id", "$$from"}}},
		bson.D{{Key: "$lte", Value: bson.A{"$_id", "$$to"}}},
	}}}
	return mongo.Pipeline{
		{{Key: "$limit", Value: 1}},
		{{Key: "$project", Value: bson.D{{Key: "span", Value: bson.D{{Key: "$literal", Value: bounds}}}}}},
		{{Key: "$unwind", Value: "$span"}},
		{{Key: "$lookup", Value: bson.D{
			{Key: "from", Value: collection},
			{Key: "as", Value: "found"},
			{Key: "let", Value: bson.D{{Key: "from", Value: "$span.from"}, {Key: "to", Value: "$span.to"}}},
			{Key: "pipeline", Value: mongo.Pipeline{
				{{Key: "$match", Value: bson.D{{Key: "$expr", Value: inRange}}}},
				{{Key: "$sort", Value: bson.Raw(byID)}},
				{{Key: "$limit", Value: limit}},
			}},
		}}},
		{{Key: "$unwind", Value: "$found"}},
		{{Key: "$replaceWith", Value: "$found"}},
	}
}

// documents runs a query. With mayCut it can stop early, and then says so.
func (r *Reader) documents(ctx context.Context, mayCut bool, query func() (*mongo.Cursor, error)) (_ []processor.Document, cut bool, _ error) {
	cursor, err := query()
	if err != nil {
		return nil, false, err
	}
	defer cursor.Close(ctx) //nolint:errcheck // the transaction's end closes it too
	documents := make([]processor.Document, 0, cursor.RemainingBatchLength())
	for before := r.spent; cursor.Next(ctx); {
		if r.spent += len(cursor.Current); r.Budget > 0 && r.spent > r.Budget {
			return nil, false, fmt.Errorf("%w: its stored documents are over %d bytes", ErrTooLarge, r.Budget)
		}
		document, err := ParseDocument(slices.Clone(cursor.Current))
		if err != nil {
			return nil, false, err
		}
		documents = append(documents, document)
		if mayCut && r.spent-before > unbudgetedScanBytes {
			return documents, true, nil
		}
	}
	return documents, false, cursor.Err()
}

var flagged = rawdoc.Document(rawdoc.Field{Name: "deleted", Value: rawdoc.Bool(true)})

// ParseDocument reads a document of a bucket's collection, and keeps raw. One
// without metadata counts as flagged deleted: absent, but occupying its _id.
func ParseDocument(raw bson.Raw) (processor.Document, error) {
	id, value := rawdoc.Text(rawdoc.Get(raw, "_id")), rawdoc.Get(raw, "value")
	if value.Type != bson.TypeEmbeddedDocument {
		value = flagged
	}
	metadata, err := object.NewMetadata(value.Value)
	if err != nil {
		return processor.Document{}, fmt.Errorf("document %q: %w", id, err)
	}
	return processor.Document{ID: id, Value: metadata}, nil
}

// within returns those of the sorted documents that lie in the span.
func within(documents []processor.Document, span *processor.Span) []processor.Document {
	compare := func(d processor.Document, id string) int { return strings.Compare(d.ID, id) }
	from, _ := slices.BinarySearchFunc(documents, span.From, compare)
	to, found := slices.BinarySearchFunc(documents, span.To, compare)
	if found {
		to++
	}
	return documents[from:to]
}
