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
	"time"
	"unicode/utf8"

	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/sink"
	"mongo-processor/mode"
	"mongo-processor/processor"
)

// Kind is the way in which the sink differs.
type Kind string

// The kinds of finding.
const (
	Missing       Kind = "missing"
	Extra         Kind = "extra"
	Different     Kind = "different"
	WrongMaster   Kind = "wrong-master"
	MissingBucket Kind = "missing-bucket"
)

// Finding is one differing document, or one bucket that the sink lacks.
type Finding struct {
	Kind   Kind   `json:"kind"`
	Bucket string `json:"bucket"`
	// Key is the object's name. VersionID is empty for a master.
	Key       string `json:"key,omitempty"`
	VersionID string `json:"versionId,omitempty"`
	// Fields are those in which a Different document differs, sorted.
	Fields   []string `json:"fields,omitempty"`
	Repaired bool     `json:"repaired,omitempty"`
	// Reason says why a repair left it.
	Reason string `json:"reason,omitempty"`
}

// Summary counts what a run has done.
type Summary struct {
	Buckets int
	// Documents are the source's, masters included.
	Documents int
	// Found counts the findings, and Repaired those that are gone.
	Found, Repaired int
	// Changing documents moved on both sides at every reading, and were not judged.
	Changing int
	// Unchecked objects changed after every write of a repair. The next repair starts with them.
	Unchecked int
	// Unreadable buckets have a malformed record on either side, and were not compared.
	Unreadable int
}

// Left is the number of differences that remain.
func (s Summary) Left() int { return s.Found - s.Repaired }

// DefaultSettle is many times what a worker that has caught up needs for an entry.
const DefaultSettle = 2 * time.Second

// Options say what to compare. Only Source, Sink and Processor are required.
type Options struct {
	// Source is only ever read, and so is Sink unless Repair is set.
	Source, Sink *sink.Sink
	// Processor must be in D/R mode.
	Processor *processor.Processor
	// Buckets limits the run to those named, and Prefix to the objects under it.
	Buckets []string
	Prefix  string
	// Settle is how long a difference must stand still before it counts.
	Settle time.Duration

	// Repair opens the writer that mends the sink, once the run is known to be
	// safe. Run closes it.
	Repair      func(context.Context) (*batch.Writer, error)
	DeleteExtra bool

	Report   func(Finding) error
	Warn     func(message string)
	Progress func(bucket string, sofar Summary)

	// beforeWrite lets a test act between a repair's reading and its write.
	beforeWrite func()
}

// RequestError means that the options ask for something that cannot be done.
type RequestError struct{ reason string }

func (e *RequestError) Error() string { return e.reason }

func badRequest(format string, args ...any) error { return &RequestError{fmt.Sprintf(format, args...)} }

// Check returns a *RequestError for what is wrong whatever the databases hold.
func (o Options) Check() error {
	if _, isDR := o.Processor.Mode.(mode.DR); !isDR {
		return badRequest("verify works in dr mode only, since ingestion does not mirror its source; pass --mode dr if this is a D/R sink")
	}
	switch {
	case o.DeleteExtra && o.Repair == nil:
		return badRequest("--delete-extra needs --repair")
	case o.Settle < 0:
		return badRequest("--settle must not be negative")
	case !utf8.ValidString(o.Prefix) || strings.Contains(o.Prefix, "\x00"):
		return badRequest("--prefix must be UTF-8 without NUL, as object names are")
	}
	return nil
}

// run is one comparison.
type run struct {
	Options
	source, sink side
	dr           mode.DR
	writer       *batch.Writer
	// suspects wait for their second reading, oldest first.
	suspects []suspect
	// gone holds the buckets that the sink lost during the run.
	gone    map[string]bool
	summary Summary
}

// Run compares the two sides. With an error, the summary says how far it got.
func Run(ctx context.Context, o Options) (Summary, error) {
	if err := o.Check(); err != nil {
		return Summary{}, err
	}
	r := &run{Options: o, source: side{o.Source, "the source"}, sink: side{o.Sink, "the sink"}, gone: map[string]bool{}}
	r.dr, _ = o.Processor.Mode.(mode.DR)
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
	if r.Repair != nil {
		if r.writer, err = r.Repair(ctx); err != nil {
			return err
		}
		defer r.writer.Close()
		if err := r.finishEarlierRepairs(ctx); err != nil {
			return err
		}
	}
	lacking, err := r.walkBuckets(ctx, names)
	if err == nil && len(lacking) > 0 {
		// Bucket records are in flight too, by their own route.
		if err = batch.Sleep(ctx, r.Settle); err == nil {
			lacking, err = r.walkBuckets(ctx, lacking)
		}
	}
	for err == nil && len(r.suspects) > 0 {
		err = r.confirmOldest(ctx)
	}
	if err != nil {
		return err
	}
	for _, name := range lacking {
		finding := Finding{Kind: MissingBucket, Bucket: name}
		if r.writer != nil {
			finding.Reason = "create the bucket on this site, then repair again"
		}
		if err := r.report(finding); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) checkSides(ctx context.Context) error {
	source, err := r.source.identify(ctx)
	if err != nil {
		return err
	}
	stored, err := r.sink.identify(ctx)
	if err != nil {
		return err
	}
	// Only a direct connection reaches a secondary, which may be behind the stream.
	const useThePrimary = "leave directConnection out of --source, or name the primary"
	switch same := source.isSameDatabase(stored); {
	case same && r.Repair != nil:
		return badRequest("the source and the sink are the same database, so a repair would write to production; check --source and the sink's settings")
	case same:
		r.warnf("the source and the sink are the same database, so this comparison proves nothing")
	case source.Secondary && r.Repair != nil:
		return badRequest("the source is a secondary, so a repair could bring back what production has deleted; %s", useThePrimary)
	case source.Secondary:
		r.warnf("the source is a secondary, so its own lag counts as differences; %s", useThePrimary)
	}
	if r.Repair == nil {
		return nil
	}
	return r.Sink.RequireTransactions("verify --repair", "to be safe beside other writers")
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

// walkBuckets returns the names of those that the sink lacks.
func (r *run) walkBuckets(ctx context.Context, names []string) (lacking []string, _ error) {
	for _, name := range names {
		b, err := r.readBucket(ctx, name)
		switch {
		case errors.Is(err, errBadRecord):
			r.summary.Unreadable++
			r.warnf("%v", err)
		case err != nil:
			return nil, err
		case b.source == nil: // deleted since the listing
		case b.sink == nil:
			lacking = append(lacking, name)
		default:
			r.summary.Buckets++
			if err := r.walk(ctx, b); err != nil {
				return nil, err
			}
		}
	}
	return lacking, nil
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

// stepError names the step that failed, in one line of MongoDB's own words.
type stepError struct {
	step string
	err  error
}

func (e *stepError) Error() string { return e.step + ": " + sink.Cause(e.err) }
func (e *stepError) Unwrap() error { return e.err }

// answerWithin ends the wait for a silent server. No query here reads more than a few megabytes.
const answerWithin = 30 * time.Second

// attempt runs one bounded exchange with MongoDB.
func attempt(ctx context.Context, step string, call func(context.Context) error) error {
	if err := sink.Within(ctx, answerWithin, call); err != nil {
		return &stepError{step, err}
	}
	return nil
}
