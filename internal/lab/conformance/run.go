package conformance

import (
	"context"
	"fmt"
	"slices"

	"mongo-processor/processor"
)

// Sink is where cases run, one at a time.
type Sink interface {
	// Reset leaves the sink with the case's buckets and stored documents alone.
	Reset(ctx context.Context, c *Case) error
	// Apply runs one batch and stores its changes.
	Apply(ctx context.Context, p *processor.Processor, steps []processor.Step) ([]processor.Result, error)
	// Contents returns every collection that Zenko would take for a bucket.
	Contents(ctx context.Context) (Contents, error)
}

// Failure is a run of a case that did not end as wanted.
type Failure struct {
	// Run says how the entries were sent.
	Run         string       `json:"run"`
	Differences []Difference `json:"differences"`
}

// Run runs the case four ways: one entry a batch and all in one, with metadata
// in each Form. It returns the first failure, or nil. An error is the sink's.
func (c *Case) Run(ctx context.Context, sink Sink) (*Failure, error) {
	for _, form := range []Form{AsObject, AsString} {
		values := c.Values(form)
		for _, size := range slices.Compact([]int{1, max(len(values), 1)}) {
			differences, err := c.RunBatches(ctx, sink, slices.Collect(slices.Chunk(values, size)))
			if err != nil {
				return nil, fmt.Errorf("case %s: %w", c.Name, err)
			}
			if len(differences) > 0 {
				return &Failure{fmt.Sprintf("batch size %d, metadata as %s", size, form), differences}, nil
			}
		}
	}
	return nil, nil
}

// RunBatches runs the case once, with its Values split as given.
func (c *Case) RunBatches(ctx context.Context, sink Sink, batches [][][]byte) ([]Difference, error) {
	results, contents, err := c.apply(ctx, sink, batches)
	if err != nil {
		return nil, err
	}
	return append(c.compareOutcomes(results), c.Compare(contents)...), nil
}

func (c *Case) apply(ctx context.Context, sink Sink, batches [][][]byte) ([]processor.Result, Contents, error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	p, err := c.Processor()
	if err != nil {
		return nil, nil, err
	}
	if err := sink.Reset(ctx, c); err != nil {
		return nil, nil, fmt.Errorf("prepare the sink: %w", err)
	}
	var results []processor.Result
	for _, values := range batches {
		steps := make([]processor.Step, len(values))
		for i, value := range values {
			steps[i] = p.Read(value)
		}
		applied, err := sink.Apply(ctx, p, steps)
		if err != nil {
			return nil, nil, fmt.Errorf("apply the entries: %w", err)
		}
		results = append(results, applied...)
	}
	contents, err := sink.Contents(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("read the sink back: %w", err)
	}
	return results, contents, nil
}
