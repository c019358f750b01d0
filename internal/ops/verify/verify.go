// Package verify compares a D/R sink with its production database, and repairs it.
//
// A walk of both sides in key order finds suspects. Each is read again after a
// pause, and only a difference that has stood still is reported or repaired.
package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mongo-processor/config"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/sink"
)

// run is one comparison.
type run struct {
	Options
	source, sink side
	mode         mirroring
	writer       *batch.Writer
	// suspects wait for their second reading, oldest first.
	suspects []suspect
	// gone holds the buckets that have been reported as missing.
	gone map[string]bool
	// deletes counts the extra documents that the run has set out to delete.
	deletes int
	// explainedMoves is set once the run has said why placements differ.
	explainedMoves bool
	summary        Summary
}

// Against connects to the source as account, and runs the comparison with it as o.Source.
func Against(ctx context.Context, source config.MongoDB, account string, o Options) (_ Summary, err error) {
	if o.Source, err = sink.Connect(ctx, source, account); errors.Is(err, sink.ErrRefused) {
		return Summary{}, errors.New("the source: " + strings.Replace(err.Error(), "readWrite role", "read role", 1))
	} else if err != nil {
		return Summary{}, fmt.Errorf("the source: %w", err)
	}
	defer o.Source.Close()
	return Run(ctx, o)
}

// Run compares the two sides. With an error, the summary says how far it got.
func Run(ctx context.Context, o Options) (Summary, error) {
	if err := o.Check(); err != nil {
		return Summary{}, err
	}
	r := &run{Options: o, source: side{o.Source, "the source"}, sink: side{o.Sink, "the sink"}, gone: map[string]bool{}}
	r.mode, _ = o.Processor.Mode.(mirroring)
	err := r.compare(ctx)
	return r.summary, err
}

func (r *run) compare(ctx context.Context) error {
	if err := r.checkSides(ctx); err != nil {
		return err
	}
	names, err := r.chooseBuckets(ctx)
	if err != nil {
		return err
	}
	r.summary.Chosen = len(names)
	if r.Repair != nil {
		if r.writer, err = r.Repair(ctx); err != nil {
			return err
		}
		defer r.writer.Close()
		if err := r.finishEarlierRepairs(ctx); err != nil {
			return err
		}
	}
	if err := r.compareBuckets(ctx, names); err != nil {
		return err
	}
	for len(r.suspects) > 0 {
		if err := r.confirmOldest(ctx); err != nil {
			return err
		}
	}
	return nil
}

// chooseBuckets returns the source's buckets that the run covers, sorted.
func (r *run) chooseBuckets(ctx context.Context) ([]string, error) {
	atSource, err := r.source.bucketNames(ctx)
	if err != nil {
		return nil, err
	}
	lacks := func(name string) bool {
		_, found := slices.BinarySearch(atSource, name)
		return !found
	}
	if len(r.Buckets) > 0 {
		if i := slices.IndexFunc(r.Buckets, lacks); i >= 0 {
			return nil, badRequest("the source (database %q) has no bucket %q", r.Source.DB.Name(), r.Buckets[i])
		}
		return slices.Compact(slices.Sorted(slices.Values(r.Buckets))), nil
	}
	atSink, err := r.sink.bucketNames(ctx)
	if err != nil {
		return nil, err
	}
	// Two mistyped names would otherwise give two empty databases, and a match.
	if len(atSource) == 0 {
		return nil, badRequest("the source (database %q) has no buckets; the path of --source must name production's metadata database", r.Source.DB.Name())
	}
	for _, name := range atSink {
		if lacks(name) {
			r.warnf("bucket %q is on the sink only, so it is neither compared nor changed; if production has deleted it, delete it on this site", name)
		}
	}
	return atSource, nil
}

// compareBuckets walks each bucket that both sides have. Records are in flight
// too, by their own route, so one that is absent or differs is read again later.
func (r *run) compareBuckets(ctx context.Context, names []string) error {
	var doubtful []string
	walked := map[string]bool{}
	err := r.eachBucket(ctx, names, func(b *bucket) error {
		if b.recordFinding().Kind != "" {
			doubtful = append(doubtful, b.name)
		}
		if walked[b.name] = b.sink != nil; b.sink == nil {
			return nil
		}
		return r.walk(ctx, b)
	})
	if err != nil || len(doubtful) == 0 {
		return err
	}
	if err := batch.Sleep(ctx, r.Settle); err != nil {
		return err
	}
	return r.eachBucket(ctx, doubtful, func(b *bucket) error {
		if err := r.reportRecord(b); err != nil || b.sink == nil || walked[b.name] {
			return err
		}
		return r.walk(ctx, b)
	})
}

// eachBucket visits those of the buckets that the source still has, and whose records can be read.
func (r *run) eachBucket(ctx context.Context, names []string, visit func(*bucket) error) error {
	for _, name := range names {
		b, err := r.readBucket(ctx, name)
		if errors.Is(err, errBadRecord) {
			r.summary.Unreadable++
			r.warnf("%v", err)
			continue
		}
		if err == nil && b.source != nil {
			err = visit(b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reportRecord reports how the sink's record of a bucket differs, if it does. A repair never writes one.
func (r *run) reportRecord(b *bucket) error {
	f := b.recordFinding()
	if f.Kind == "" || r.gone[b.name] {
		return nil
	}
	r.gone[b.name] = f.Kind == MissingBucket
	switch {
	case r.writer == nil:
	case f.Kind == MissingBucket:
		f.Reason = "create the bucket on this site, then repair again"
	default:
		f.Reason = "a repair does not change a bucket; set it up on this site as production has it"
	}
	return r.report(f)
}

func (r *run) report(f Finding) error {
	r.summary.Found++
	if f.Repaired {
		r.summary.Repaired++
	}
	if r.Report == nil {
		return nil
	}
	return r.Report(f)
}

func (r *run) warnf(format string, args ...any) {
	if r.Warn != nil {
		r.Warn(fmt.Sprintf(format, args...))
	}
}

func (r *run) progress(bucket string) {
	if r.Progress != nil {
		r.Progress(bucket, r.summary)
	}
}
