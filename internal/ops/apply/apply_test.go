package apply_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"mongo-processor/config"
	"mongo-processor/internal/ops/apply"
	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/store/batch"
	"mongo-processor/processor"
)

func writeAll(_ context.Context, items []*batch.Item) ([]processor.Result, error) {
	return slices.Repeat([]processor.Result{{Outcome: processor.Written}}, len(items)), nil
}

func newJob(input io.Reader, target job.Target) apply.Job {
	return apply.Job{
		Processor: &processor.Processor{},
		Input:     input, Batch: config.Batch{MaxEntries: 3, MaxBytes: 20}, Target: target,
		Done: func([]int, []processor.Result, apply.Tally) error { return nil },
	}
}

func TestBatchesAreBoundedByEntriesAndByBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := newJob(strings.NewReader("{}\n{}\n\n{}\n{}\n"+strings.Repeat("x", 20)+"\n{}\n"), writeAll)
		var got [][]int
		j.Done = func(lines []int, _ []processor.Result, _ apply.Tally) error {
			got = append(got, lines)
			return nil
		}
		tally, err := j.Run(t.Context())
		if err != nil || tally.Entries != 6 || !slices.EqualFunc(got, [][]int{{1, 2, 4}, {5, 6}, {7}}, slices.Equal) {
			t.Errorf("got batches %v, tally %v, error %v", got, tally, err)
		}
	})
}

func TestOnlyTheNextBatchIsReadWhileOneCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lines, size = 100, len("{}\n")
		input, linesRead := strings.NewReader(strings.Repeat("{}\n", lines)), 0
		_, _ = newJob(iotest.OneByteReader(input), func(context.Context, []*batch.Item) ([]processor.Result, error) {
			synctest.Wait()
			linesRead = lines - input.Len()/size
			return nil, io.ErrClosedPipe
		}).Run(t.Context())
		if want := 3 + 3 + 1; linesRead != want {
			t.Errorf("it read %d lines, want %d: two batches, and one line in hand", linesRead, want)
		}
	})
}

func TestAFailureCountsThePartOfABatchThatWasCommitted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outage := errors.New("outage")
		tally, err := newJob(strings.NewReader("{}\n\n{}\n{}\n{}\n"), func(ctx context.Context, items []*batch.Item) ([]processor.Result, error) {
			results, _ := writeAll(ctx, items[:2])
			return results, outage
		}).Run(t.Context())
		if !errors.Is(err, outage) || tally.Line != 3 || tally.Entries != 2 {
			t.Errorf("got line %d, %v, error %v", tally.Line, tally, err)
		}
	})
}

func TestAnInterruptLetsTheBatchInFlightFinishAndStartsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		tally, err := newJob(strings.NewReader(strings.Repeat("{}\n", 9)), func(ctx context.Context, items []*batch.Item) ([]processor.Result, error) {
			interrupt()
			if synctest.Wait(); ctx.Err() != nil {
				return nil, ctx.Err()
			}
			return writeAll(ctx, items)
		}).Run(ctx)
		if !errors.Is(err, context.Canceled) || tally.Line != 3 {
			t.Errorf("got line %d, error %v", tally.Line, err)
		}
	})
}
