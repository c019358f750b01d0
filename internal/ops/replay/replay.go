// Package replay tries parked entries again, in order, and never so as to undo a later entry.
package replay

import (
	"context"
	"errors"
	"slices"

	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/ops/triage"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/outbox"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/store/preview"
	"mongo-processor/internal/store/sink"
	"mongo-processor/processor"
)

// Gone is the outcome of an entry that a worker or another command took first.
const Gone processor.Outcome = "gone"

// Result is what became of one entry. Unless it was applied or is Gone, its outcome is its state.
type Result struct {
	parked.Label
	Applied bool `json:"applied"`
	preview.Report
}

func unapplied(entry *parked.Entry, outcome processor.Outcome, reason string) *Result {
	return &Result{Label: entry.Label(), Report: preview.Report{
		Outcome: outcome, Reason: reason, Bucket: entry.Bucket, Key: entry.Name, Changes: []preview.Change{},
	}}
}

// replay is one run over some entries.
type replay struct {
	// value, unless nil, stands in for the value of the one entry chosen.
	value   []byte
	request Request

	sink     *sink.Sink
	store    *parked.Store
	pipeline *processor.Processor
	apply    job.Target

	// previewed is the order of the last entry, by bucket, that a dry run would have taken.
	previewed map[string]int64
	hasOutbox bool
	// named is true if the operator chose the entries one by one, and
	// meansEarlier if they singled out entries of an earlier bucket.
	named, meansEarlier bool
}

func newReplay(ctx context.Context, chosen triage.Chosen, request Request, value []byte) (*replay, error) {
	topics, err := chosen.Store.Topics(ctx, chosen.Filter)
	if err != nil {
		return nil, err
	}
	options, err := chosen.BatchOptions(ctx, "replay", topics...)
	if err != nil {
		return nil, err
	}
	if request.OverrideLock {
		options.Processor.ProtectLocked = false
	}
	target, err := chosen.Target(ctx, options, request.DryRun)
	return &replay{
		value: value, request: request, previewed: map[string]int64{},
		sink: chosen.Sink, store: chosen.Store, pipeline: options.Processor, apply: target,
	}, err
}

// run replays the chosen entries, and reports each in order once its outcome is durable.
func (r *replay) run(ctx context.Context, filter parked.Filter, report func(Result) error) error {
	r.named = len(filter.IDs)+len(filter.Offsets) > 0
	r.meansEarlier = r.named || filter.Cause != ""
	return r.store.Walk(ctx, filter, parked.Whole, func(page []*parked.Entry) error {
		attempts := make([]*attempt, len(page))
		for i, entry := range page {
			attempts[i] = r.judge(entry)
		}
		err := r.applyPending(ctx, attempts)
		for errors.Is(err, parked.ErrChanged) {
			if err = r.reload(ctx, pending(attempts)); err == nil {
				err = r.applyPending(ctx, attempts)
			}
		}
		for _, a := range attempts {
			if a.result == nil {
				continue
			}
			if err := report(*a.result); err != nil {
				return err
			}
		}
		return err
	})
}

// applyPending takes the bucket entries first, as a worker does, since the others may wait for them.
func (r *replay) applyPending(ctx context.Context, attempts []*attempt) error {
	bucketEntries := slices.DeleteFunc(slices.Clone(attempts), func(a *attempt) bool { return a.item.Bucket == nil })
	if err := r.applyInOrder(ctx, bucketEntries); err != nil {
		return err
	}
	return r.applyInOrder(ctx, attempts)
}

func (r *replay) applyInOrder(ctx context.Context, attempts []*attempt) error {
	if err := r.keepOrder(ctx, attempts); err != nil {
		return err
	}
	if attempts = pending(attempts); len(attempts) == 0 {
		return nil
	}
	items := make([]*batch.Item, len(attempts))
	for i, a := range attempts {
		items[i] = a.item
		if err := r.prepareAnswer(ctx, a.entry()); err != nil {
			return err
		}
	}
	results, err := r.apply(ctx, items)
	for i, result := range results {
		attempts[i].result = r.describe(attempts[i].entry(), result)
	}
	return err
}

// prepareAnswer creates the outbox for an entry that was nacked: its ack is due
// whatever this command's configuration says, and a transaction cannot create it.
func (r *replay) prepareAnswer(ctx context.Context, entry *parked.Entry) error {
	if !entry.Answered || r.hasOutbox || r.request.DryRun {
		return nil
	}
	r.hasOutbox = true
	return r.sink.Ask(ctx, outbox.New(r.sink).SetUp)
}

func (r *replay) describe(entry *parked.Entry, result processor.Result) *Result {
	described := &Result{Label: entry.Label(), Applied: result.Outcome != processor.Parked, Report: preview.Describe(result)}
	if described.Applied && entry.Cause == parked.EarlierBucket {
		described.Reason += " (it was sent to an earlier bucket of that name)"
	}
	return described
}

// reload judges entries afresh, after someone else has changed some of them.
func (r *replay) reload(ctx context.Context, attempts []*attempt) error {
	if len(attempts) == 0 {
		return nil
	}
	entries, err := r.store.Find(ctx, parked.Filter{IDs: idsOf(attempts)}, parked.Whole)
	if err != nil {
		return err
	}
	current := map[string]*parked.Entry{}
	for _, entry := range entries {
		current[entry.ID] = entry
	}
	for _, a := range attempts {
		switch was, is := a.entry(), current[a.entry().ID]; {
		case is == nil:
			a.result = unapplied(was, Gone, "a worker or another command has just applied or discarded it")
		case was.State == parked.Waiting && is.State == parked.Parked:
			// It has just been tried. To go on would override a verdict that the operator has not seen.
			a.result = unapplied(is, processor.Parked, is.Error)
		default:
			*a = *r.judge(is)
		}
	}
	return nil
}
