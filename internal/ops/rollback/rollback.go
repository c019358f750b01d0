// Package rollback returns a bucket's documents to what they were at an
// instant, from the sink's history.
package rollback

import (
	"context"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/history"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/when"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// A batch is closed at either bound. So is one object's share of it, which
// makes an object with very many changed versions take several transactions.
const (
	batchDocuments = 500
	batchBytes     = 4 << 20
)

// interruptGrace is how long a batch may go on after an interrupt.
const interruptGrace = 3 * time.Second

// Rollback is the work of one command.
type Rollback struct {
	Sink *sink.Sink
	// Options give the pipeline. Their origin and retention are not used.
	Options        batch.Options
	Bucket, Prefix string
	To             time.Time

	// OnAction hears of each action: in Apply, once it is committed.
	OnAction func(Action) error
	// OnProgress, if set, hears the totals after each batch.
	OnProgress func(Summary)
}

// Check refuses a rollback that the history cannot serve. Otherwise it returns
// the earliest instant that the history covers.
func (r *Rollback) Check(ctx context.Context) (start time.Time, err error) {
	if err := r.Sink.RequireTransactions("rollback", "to keep a history"); err != nil {
		return start, err
	}
	var records []bson.Raw
	err = r.Sink.Ask(ctx, func(ctx context.Context) (err error) {
		records, err = r.Sink.NewReader().Buckets(ctx, []string{r.Bucket})
		return err
	})
	if err != nil {
		return start, err
	}
	if len(records) == 0 {
		return start, fmt.Errorf("bucket %q %w; a rollback restores objects, not buckets", r.Bucket, processor.ErrNoBucket)
	}
	bucket, err := object.ParseBucket(records[0])
	if err != nil {
		return start, fmt.Errorf("bucket %q has a record that cannot be used: %w", r.Bucket, err)
	}
	coverage, err := history.NewStore(r.Sink).Coverage(ctx)
	if err != nil {
		return start, fmt.Errorf("cannot roll back: %w", err)
	}
	if start = history.Start(coverage, time.Now()); r.To.Before(start) {
		why := "before that it was off, or has expired"
		if start.After(coverage.Since) {
			why = "it is kept for " + when.Span(coverage.Retention)
		}
		return start, fmt.Errorf("cannot roll back to %s: the history is whole only since %s (%s)", history.Stamp(r.To), history.Stamp(start), why)
	}
	if bucket.Created.After(r.To) {
		return start, fmt.Errorf("cannot roll back to %s: bucket %q was created later, at %s, and what the history holds from before that is another bucket's",
			history.Stamp(r.To), r.Bucket, history.Stamp(bucket.Created))
	}
	return start, nil
}

// Preview reports what Apply would do, and writes nothing.
func (r *Rollback) Preview(ctx context.Context) (Summary, error) {
	return r.run(ctx, func(ctx context.Context, steps []processor.Step) (results []processor.Result, err error) {
		err = r.Sink.Ask(ctx, func(ctx context.Context) error {
			results, err = r.Options.Processor.Process(ctx, r.Sink.NewReader(), steps)
			return err
		})
		return results, err
	})
}

// Apply rolls back, and records that in the history. Before each batch it asks
// mayWrite, which must fail if a worker could be writing. After an error the
// summary is of what was committed, and running again finishes the work.
func (r *Rollback) Apply(ctx context.Context, mayWrite func(context.Context) error) (Summary, error) {
	if _, err := r.Check(ctx); err != nil {
		return Summary{}, err
	}
	options := batch.Options{Processor: r.Options.Processor, Log: r.Options.Log, Origin: "rollback"}
	if err := r.Sink.Ask(ctx, func(ctx context.Context) error { return batch.SetUp(ctx, r.Sink, options) }); err != nil {
		return Summary{}, fmt.Errorf("set up the sink: %w", err)
	}
	writer, err := batch.NewWriter(r.Sink, options)
	if err != nil {
		return Summary{}, err
	}
	defer writer.Close()
	return r.run(ctx, func(ctx context.Context, steps []processor.Step) ([]processor.Result, error) {
		if err := mayWrite(ctx); err != nil {
			return nil, err
		}
		items := make([]*batch.Item, len(steps))
		for i, step := range steps {
			items[i] = &batch.Item{Step: step}
		}
		patient, cancel := job.Patient(ctx, interruptGrace)
		defer cancel()
		return writer.ApplyAll(patient, items)
	})
}

// Instant returns a time that is later than all that has been recorded here,
// and earlier than all that will be: rolling back to it undoes what follows.
func Instant() time.Time {
	now := time.Now().Truncate(time.Millisecond) // as precise as the history is
	time.Sleep(time.Until(now.Add(time.Millisecond)))
	return now
}

// execute runs steps, and returns the results of as many as it finished.
type execute func(context.Context, []processor.Step) ([]processor.Result, error)

// pass gathers the history's documents into parts, and the parts into batches.
type pass struct {
	*Rollback
	execute execute
	summary Summary

	open  *part
	batch []*part
	load  load
}

// load is the size of a part or a batch.
type load struct{ documents, bytes int }

func (l load) isFull() bool { return l.documents >= batchDocuments || l.bytes >= batchBytes }

func (r *Rollback) run(ctx context.Context, execute execute) (Summary, error) {
	p := &pass{Rollback: r, execute: execute}
	scope := history.Scope{Bucket: r.Bucket, Prefix: r.Prefix, Since: r.To}
	err := history.NewStore(r.Sink).Pasts(ctx, scope, func(past *history.Past) error { return p.add(ctx, past) })
	if err == nil {
		p.closePart()
		err = p.flush(ctx)
	}
	return p.summary, err
}

func (p *pass) add(ctx context.Context, past *history.Past) error {
	if p.open == nil || p.open.object.name != past.Name {
		p.closePart()
		p.open = &part{object: &objectState{name: past.Name}}
	} else if o := p.open.object; p.open.load.isFull() {
		o.isSplit = true
		p.closePart()
		p.open = &part{object: o}
	}
	p.open.add(past)
	if p.load.isFull() {
		return p.flush(ctx)
	}
	return nil
}

func (p *pass) closePart() {
	if p.open != nil {
		p.batch = append(p.batch, p.open)
		p.load = load{p.load.documents + p.open.load.documents, p.load.bytes + p.open.load.bytes}
	}
}

func (p *pass) flush(ctx context.Context) error {
	// What was read may lack changes if the history has expired or been broken meanwhile.
	if _, err := p.Check(ctx); err != nil || len(p.batch) == 0 {
		return err
	}
	keeper, _ := p.Options.Processor.Mode.(localizer)
	steps := make([]processor.Step, len(p.batch))
	for i, part := range p.batch {
		steps[i] = part.step(p.Bucket, keeper)
	}
	results, failure := p.execute(ctx, steps)
	for i, result := range results {
		for _, action := range p.batch[i].actions(result) {
			p.summary.count(action)
			if err := p.OnAction(action); err != nil {
				return err
			}
		}
		p.summary.Examined += p.batch[i].load.documents
	}
	if p.OnProgress != nil {
		p.OnProgress(p.summary)
	}
	p.batch, p.load = nil, load{}
	return failure
}
