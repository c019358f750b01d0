package sink

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/processor"
)

const (
	// maxDocumentSize leaves room, within MongoDB's 16 MiB, for the change event
	// or the history record that carries the document.
	maxDocumentSize = 15 << 20
	// maxRuns is how many calls are worth making, of one kind of write each,
	// before one bulkWrite of them all is cheaper.
	maxRuns = 16
)

// RefusedError reports a document that can never be stored as it stands.
type RefusedError struct {
	// First and Last bound the results that may have caused it. If they differ,
	// writing again with pinpoint will tell which.
	First, Last int
	Reason      string
}

func (e *RefusedError) Error() string { return "MongoDB refused the document: " + e.Reason }

// Write makes the changes of a batch's results, and returns the objects whose
// masters must be settled once more after the commit. With pinpoint it folds
// nothing and mixes no kinds of write, so that a refusal names one result.
func (s *Sink) Write(ctx context.Context, results []processor.Result, pinpoint bool) ([]Object, error) {
	p := newPlan(results, pinpoint, !s.Standalone)
	for _, w := range p.writes {
		if w.after != nil && len(w.after.BSON()) > maxDocumentSize {
			return nil, &RefusedError{w.first, w.last, fmt.Sprintf("its size as BSON is %d bytes, over the limit of %d", len(w.after.BSON()), maxDocumentSize)}
		}
	}
	if err := s.guard(ctx, p.guards); err != nil {
		return nil, err
	}
	runs := splitRuns(p.writes)
	if len(runs) > maxRuns && s.hasBulkWrite && !pinpoint {
		return p.unsettled, blame(p.writes, s.writeMixed(ctx, p.writes))
	}
	for _, run := range runs {
		if err := blame(run, s.writeRun(ctx, run)); err != nil {
			return nil, err
		}
	}
	return p.unsettled, nil
}

// guard locks ids in our own collection until the transaction ends, and leaves nothing there.
func (s *Sink) guard(ctx context.Context, guards []bson.Raw) error {
	if len(guards) == 0 || s.Standalone {
		return nil
	}
	collection := s.DB.Collection(guardsName)
	_, err := collection.InsertMany(ctx, guards)
	if err == nil {
		ids := make([]bson.RawValue, len(guards))
		for i, guard := range guards {
			ids[i] = rawdoc.Get(guard, "_id")
		}
		_, err = collection.DeleteMany(ctx, bson.D{{Key: "_id", Value: In(ids)}})
	}
	if err != nil {
		return fmt.Errorf("write to %s: %w", guardsName, err)
	}
	return nil
}

// splitRuns cuts the writes wherever the bucket or the kind changes. After a
// refusal the driver would go on to the next kind of a mixed bulk, and report
// only that the transaction had gone.
func splitRuns(writes []write) [][]write {
	var runs [][]write
	start := 0
	for i := 1; i <= len(writes); i++ {
		if i == len(writes) || writes[i].bucket != writes[start].bucket || writes[i].kind() != writes[start].kind() {
			runs, start = append(runs, writes[start:i]), i
		}
	}
	return runs
}

func (w *write) document() bson.Raw {
	value := bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: w.after.BSON()}
	return rawdoc.Document(rawdoc.Field{Name: "_id", Value: rawdoc.String(w.id)}, rawdoc.Field{Name: "value", Value: value}).Value
}

// filter matches the document to replace or delete. Without a transaction to
// detect another service's write, it matches only what was read.
func (s *Sink) filter(w *write) bson.Raw {
	fields := []rawdoc.Field{{Name: "_id", Value: rawdoc.String(w.id)}}
	if s.Standalone && w.before.Live("") != nil {
		read := bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: w.before.BSON()}
		fields = append(fields, rawdoc.Field{Name: "value", Value: rawdoc.Document(rawdoc.Field{Name: "$eq", Value: read})})
	}
	return rawdoc.Document(fields...).Value
}

func (s *Sink) writeRun(ctx context.Context, run []write) error {
	models := make([]mongo.WriteModel, len(run))
	for i := range run {
		switch w := &run[i]; w.kind() {
		case insertion:
			models[i] = &mongo.InsertOneModel{Document: w.document()}
		case replacement:
			models[i] = &mongo.ReplaceOneModel{Filter: s.filter(w), Replacement: w.document()}
		case deletion:
			models[i] = &mongo.DeleteOneModel{Filter: s.filter(w)}
		}
	}
	result, err := s.DB.Collection(run[0].bucket).BulkWrite(ctx, models)
	if err != nil {
		return err
	}
	return allMatched(len(run), result.InsertedCount+result.MatchedCount+result.DeletedCount)
}

func (s *Sink) writeMixed(ctx context.Context, writes []write) error {
	models := make([]mongo.ClientBulkWrite, len(writes))
	for i := range writes {
		w := &writes[i]
		models[i] = mongo.ClientBulkWrite{Database: s.DB.Name(), Collection: w.bucket}
		switch w.kind() {
		case insertion:
			models[i].Model = &mongo.ClientInsertOneModel{Document: w.document()}
		case replacement:
			models[i].Model = &mongo.ClientReplaceOneModel{Filter: s.filter(w), Replacement: w.document()}
		case deletion:
			models[i].Model = &mongo.ClientDeleteOneModel{Filter: s.filter(w)}
		}
	}
	result, err := s.DB.Client().BulkWrite(ctx, models)
	if err != nil {
		return err
	}
	return allMatched(len(writes), result.InsertedCount+result.MatchedCount+result.DeletedCount)
}

func allMatched(sent int, matched int64) error {
	if int(matched) != sent {
		return ErrConflict
	}
	return nil
}

// blame turns the failure of some writes into a RefusedError, if a document is at fault.
func blame(writes []write, err error) error {
	switch {
	case err == nil:
		return nil
	case isTakenID(err):
		return errors.Join(ErrConflict, err)
	case !isDocumentsFault(err):
		return fmt.Errorf("write the buckets' documents: %w", err)
	}
	refused := &RefusedError{First: writes[0].first, Last: writes[0].last, Reason: Cause(err)}
	if index, failure := writeFailure(err); index >= 0 && index < len(writes) {
		refused.First, refused.Last = writes[index].first, writes[index].last
		refused.Reason = failure.Message
		if len(failure.Details) > 0 {
			refused.Reason += ": " + rawdoc.Format(bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: failure.Details})
		}
		return refused
	}
	for _, w := range writes {
		refused.First, refused.Last = min(refused.First, w.first), max(refused.Last, w.last)
	}
	return refused
}
