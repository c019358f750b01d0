package batch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/store/buckets"
	"mongo-processor/internal/store/history"
	"mongo-processor/internal/store/outbox"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/stream"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// readBudget bounds the stored documents that a batch holds in memory: a few
// small deletes can name very large ones.
const readBudget = 24 << 20

// ErrRefusedItem means that MongoDB refused a document. The items have been
// marked, and applying them again gets further.
var ErrRefusedItem = errors.New("a document was refused")

// Writer applies one batch at a time, in a session of its own.
type Writer struct {
	options Options
	sink    *sink.Sink
	session *sink.Session
	parked  *parked.Store
	outbox  *outbox.Outbox
	history *history.Store
	buckets *buckets.Store
	// hasLedger is set once the collections that a bucket entry needs are there.
	hasLedger bool
	// madeCollections is set once a bucket has lacked its collection.
	madeCollections bool
}

// NewWriter returns a writer, which must be closed.
func NewWriter(s *sink.Sink, options Options) (*Writer, error) {
	session, err := s.NewSession()
	if err != nil {
		return nil, err
	}
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	return &Writer{options: options, sink: s, session: session, parked: parked.NewStore(s), outbox: outbox.New(s), history: history.NewStore(s), buckets: buckets.NewStore(s)}, nil
}

// SessionID is what a checkpoint records, so that its next owner can free this writer's locks.
func (w *Writer) SessionID() bson.Raw { return w.session.ID() }

// Close ends the session. No worker may be running to watch the collections
// that this writer made, so it looks once for those whose bucket has gone.
func (w *Writer) Close() {
	w.session.Close()
	if w.madeCollections {
		_ = sink.Within(context.Background(), parting, func(ctx context.Context) error { // else the next worker does it
			_, err := w.sink.DropOrphans(ctx, 0)
			return err
		})
	}
}

// Apply makes one attempt at a batch. inDoubt is as in sink.Transaction. It
// sets each advance's Order.
func (w *Writer) Apply(ctx context.Context, b Batch, inDoubt func(context.Context, error) error) (Applied, error) {
	a := &attempt{Writer: w, Batch: b}
	var err error
	if b.bucketItem() != nil {
		err = w.clearWay(ctx, b, inDoubt)
	}
	if err == nil {
		err = w.session.Run(ctx, sink.Transaction{Before: a.prepare, Work: a.work, InDoubt: inDoubt})
	}
	if lacking, ok := errors.AsType[*sink.NoCollectionError](err); ok {
		w.madeCollections = true
		if err = w.sink.MakeCollections(ctx, lacking.Buckets); err == nil {
			return w.Apply(ctx, b, inDoubt)
		}
	}
	if sink.IsStale(err) {
		w.sink.Refresh(ctx, a.names)
	}
	switch {
	case err == nil:
		applied := Applied{Results: a.results, Unsettled: a.unsettled}
		if item := b.bucketItem(); item != nil {
			applied.Dropped = item.documents
		}
		return applied, nil
	case a.markRefused(err):
		return Applied{}, fmt.Errorf("%w: %w", ErrRefusedItem, err)
	default:
		return Applied{}, err
	}
}

// attempt is one transaction.
type attempt struct {
	*Writer
	Batch

	// steps are the items', less those that must wait. They and the results parallel the items.
	steps   []processor.Step
	results []processor.Result
	// names are those of the steps' buckets.
	names []string
	// order is the first item's, should it be parked.
	order        int64
	keepsHistory bool
	unsettled    []sink.Object
}

func (a *attempt) prepare(ctx context.Context) error {
	control, err := a.sink.Control(ctx)
	if err != nil {
		return err
	}
	if control.Hold != nil && len(a.Advances) > 0 {
		return sink.ErrHeld
	}
	if control.History == nil && a.options.History > 0 {
		if err := a.history.SetUp(ctx, a.options.History); err != nil {
			return err
		}
	}
	a.keepsHistory = control.History != nil || a.options.History > 0

	a.steps = make([]processor.Step, 0, len(a.Items))
	for _, item := range a.Items {
		a.steps = append(a.steps, item.Step)
	}
	if a.bucketItem() != nil {
		a.steps[0] = a.steps[0].Park(object.ErrNoObject) // the pipeline is for objects
	}
	seen := map[string]bool{}
	for _, step := range a.steps {
		if bucket := step.Address().Bucket; step.Err() == nil && !seen[bucket] {
			seen[bucket], a.names = true, append(a.names, bucket)
		}
	}

	a.order = time.Now().UnixNano()
	for _, advance := range a.Advances {
		a.order = max(a.order, advance.From.Order)
	}
	for i := range a.Advances {
		a.Advances[i].To.Order = a.order + int64(len(a.Items))
	}
	return nil
}

func (a *attempt) work(ctx context.Context) error {
	// A transaction takes its locks first, so that a loser wastes little. Without
	// one, whatever says "done" comes last, so that a crash repeats work instead of losing it.
	if a.sink.Standalone {
		if err := a.apply(ctx); err != nil {
			return err
		}
		return a.sink.Advance(ctx, a.Advances)
	}
	if err := a.sink.Advance(ctx, a.Advances); err != nil {
		return err
	}
	if err := a.parked.Take(ctx, a.retried(false)); err != nil {
		return err
	}
	if err := a.apply(ctx); err != nil {
		return err
	}
	if len(a.unsettled) == 0 || len(a.Advances) == 0 {
		return nil
	}
	return a.sink.LeaveUnsettled(ctx, a.Advances[0].From, a.unsettled)
}

func (a *attempt) apply(ctx context.Context) (err error) {
	reader := a.sink.NewReader()
	if a.Entries() > 1 { // else there is no smaller batch to fall back on
		reader.Budget = readBudget
	}
	if err := a.keepOrder(ctx, reader); err != nil {
		return err
	}
	if a.results, err = a.options.Processor.Process(ctx, reader, a.steps); err != nil {
		return err
	}
	if err := a.buckets.IgnoreGone(ctx, a.steps, a.results); err != nil {
		return err
	}
	if item := a.bucketItem(); item != nil {
		if a.results[0], err = a.changeBucket(ctx, item); err != nil {
			return err
		}
	}
	pinpoint := slices.ContainsFunc(a.Items, func(item *Item) bool { return item.suspect })
	if a.unsettled, err = a.sink.Write(ctx, a.results, pinpoint); err != nil {
		return err
	}
	if err := a.recordHistory(ctx); err != nil {
		return err
	}
	if err := a.park(ctx); err != nil || !a.sink.Standalone {
		return err
	}
	return a.parked.Take(ctx, a.retried(true))
}

func (a *attempt) recordHistory(ctx context.Context) error {
	if !a.keepsHistory {
		return nil
	}
	records := make([]*stream.Record, len(a.results))
	for i, item := range a.Items {
		records[i] = item.Record
	}
	return a.history.Record(ctx, a.options.Origin, a.results, records)
}

// markRefused parks the item whose document was refused, or narrows down which
// it is. It is false if err is no refusal, or no item can be blamed.
func (a *attempt) markRefused(err error) bool {
	if bad, ok := errors.AsType[*sink.BadBucketError](err); ok {
		marked := false
		for _, item := range a.Items {
			if item.Step.Err() == nil && item.Step.Address().Bucket == bad.Bucket {
				item.Step, marked = item.Step.Park(bad), true
			}
		}
		return marked
	}
	refused, ok := errors.AsType[*sink.RefusedError](err)
	if !ok {
		return false
	}
	suspects := a.Items[refused.First : refused.Last+1]
	if len(suspects) == 1 && !refused.Unconfirmed {
		suspects[0].Step, suspects[0].suspect = suspects[0].Step.Park(refused), false
		return true
	}
	for _, item := range suspects {
		item.suspect = true
	}
	return true
}
