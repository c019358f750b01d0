package sink

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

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
	// shortRun is the length below which a call's round trip costs more than its writes.
	shortRun = 8
)

// RefusedError reports a document that can never be stored as it stands.
type RefusedError struct {
	// First and Last bound the results that may have caused it. If they differ,
	// writing again with pinpoint will tell which.
	First, Last int
	Reason      string
	// Unconfirmed means that writing with pinpoint may meet no refusal, or another result's.
	Unconfirmed bool
}

func (e *RefusedError) Error() string { return "MongoDB refused the document: " + e.Reason }

// Write makes the changes of a batch's results, and returns the objects whose
// masters must be settled once more after the commit. With pinpoint it folds
// nothing and mixes no kinds of write, so that a refusal names one result.
func (s *Sink) Write(ctx context.Context, results []processor.Result, pinpoint bool) ([]Object, error) {
	p := newPlan(results, pinpoint, !s.Standalone)
	for _, w := range p.writes {
		if w.after != nil && !w.collides && len(w.after.BSON()) > maxDocumentSize {
			return nil, &RefusedError{First: w.first, Last: w.last,
				Reason: fmt.Sprintf("its size as BSON is %d bytes, over the limit of %d", len(w.after.BSON()), maxDocumentSize)}
		}
	}
	if err := s.guard(ctx, p.guards); err != nil {
		return nil, err
	}
	failed, err := s.send(ctx, p.writes, pinpoint)
	if err == nil {
		return p.unsettled, nil
	}
	switch {
	case isTakenID(err):
		return nil, errors.Join(ErrConflict, err)
	case !isDocumentsFault(err):
		return nil, fmt.Errorf("write the buckets' documents: %w", err)
	}
	refused := blame(failed, err)
	if hasCode(err, codeDuplicateKey) && !pinpoint {
		// Which of two documents is the duplicate, if either is, depends on the entries' order.
		refused.First, refused.Last, refused.Unconfirmed = 0, len(results)-1, true
	}
	refused.Unconfirmed = refused.Unconfirmed && !pinpoint
	return nil, refused
}

// send makes the writes in order. With an error, it returns those of the call that failed.
func (s *Sink) send(ctx context.Context, writes []write, pinpoint bool) ([]write, error) {
	runs := splitRuns(writes, pinpoint)
	tooMany := len(runs) > maxRuns || len(runs) > kinds && len(writes) < shortRun*len(runs)
	if tooMany && s.hasBulkWrite.Load() && !pinpoint {
		failed, err := s.execute(ctx, s.mixed(), writes)
		if hasCode(err, codeCommandNotFound, codeCommandNotSupported) {
			// MongoDB 8.0 lacks the command until its feature compatibility version is raised.
			s.hasBulkWrite.Store(false)
			err = errors.Join(ErrConflict, err)
		}
		return failed, err
	}
	for _, run := range runs {
		// A stored document can be older than its collection's validator. Writing it
		// back as it is breaks no rule anew, so it need not cost an entry.
		unvalidated := pinpoint && run[0].collides && !s.mustValidate.Load()
		failed, err := s.execute(ctx, s.singleKind(&run[0], unvalidated), run)
		if unvalidated && hasCode(err, codeUnauthorized) {
			s.mustValidate.Store(true)
			err = errors.Join(ErrConflict, err)
		}
		if err != nil {
			return failed, err
		}
	}
	return nil, nil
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

// splitRuns cuts the writes wherever the bucket or the kind changes. With
// pinpoint, collisions go apart too.
func splitRuns(writes []write, pinpoint bool) [][]write {
	var runs [][]write
	start := 0
	for i := 1; i <= len(writes); i++ {
		if i == len(writes) || writes[i].bucket != writes[start].bucket || writes[i].kind() != writes[start].kind() ||
			pinpoint && writes[i].collides != writes[start].collides {
			runs, start = append(runs, writes[start:i]), i
		}
	}
	return runs
}

// blame says which of the writes MongoDB refused, as closely as err does.
func blame(writes []write, err error) *RefusedError {
	refused := &RefusedError{First: writes[0].first, Last: writes[0].last, Reason: Cause(err)}
	if failure := writeFailure(err); failure != nil && failure.Index < len(writes) {
		index := failure.Index
		refused.First, refused.Last = writes[index].first, writes[index].last
		refused.Reason = failure.Message
		if len(failure.Details) > 0 {
			refused.Reason += ": " + rawdoc.Format(bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: failure.Details})
		}
		if writes[index].collides {
			refused.Unconfirmed = true
			refused.Reason = fmt.Sprintf("not the entry's own, but %q, which is written back to keep other writers out: %s", writes[index].id, refused.Reason)
		}
		return refused
	}
	for _, w := range writes {
		refused.First, refused.Last = min(refused.First, w.first), max(refused.Last, w.last)
	}
	return refused
}
