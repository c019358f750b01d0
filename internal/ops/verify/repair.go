package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/terminal"
	"mongo-processor/processor"
)

const (
	// maxRounds ends the chase of a document that changes faster than it is mended.
	maxRounds = 50
	// interruptGrace is how long an interrupted repair may take to check its last writes.
	interruptGrace = 20 * time.Second
	// writeWithin outlasts the writer's own patience with a dead worker's locks.
	writeWithin = 2 * time.Minute
)

// job is the repair of one object. Its maps are by address.
type job struct {
	*reading
	// extra marks the documents that were confirmed to be so.
	extra map[string]bool
	// copied marks what a repair has copied from the source, and so may take back.
	copied map[string]bool
	// left says why each document that still differs does, and refused what MongoDB or a lock would not let in.
	left, refused map[string]string
}

func newJob(o *reading) *job {
	return &job{reading: o, extra: map[string]bool{}, copied: map[string]bool{}, refused: map[string]string{}}
}

// repair mends the findings, and marks each as repaired or says why not.
func (r *run) repair(ctx context.Context, b *bucket, readings []*reading, findings []Finding) error {
	if err := r.allowDeletes(findings); err != nil {
		return err
	}
	byName := make(map[string]*reading, len(readings))
	for _, o := range readings {
		o.versionIDs, byName[o.name] = nil, o // only what was confirmed is mended
	}
	var jobs []*job
	jobOf := map[string]*job{}
	for _, f := range findings {
		j := jobOf[f.Key]
		if j == nil {
			j = newJob(byName[f.Key])
			jobOf[f.Key], jobs = j, append(jobs, j)
		}
		j.extra[f.VersionID] = f.Kind == Extra
		if f.VersionID != master {
			j.versionIDs = append(j.versionIDs, f.VersionID)
		}
	}
	if err := r.converge(ctx, b, journalEntry{ID: bson.NewObjectID(), Bucket: b.name}, jobs); err != nil {
		return err
	}
	for i, f := range findings {
		reason, isLeft := jobOf[f.Key].left[f.VersionID]
		findings[i].Repaired, findings[i].Reason = !isLeft, reason
	}
	return nil
}

// ErrDeleteLimit means that a repair stopped so as not to pass Options.MaxDelete.
var ErrDeleteLimit = errors.New("stopped at --max-delete")

// allowDeletes refuses a whole batch if its extra documents would pass the
// limit, so that a repair against the wrong source deletes as little as can be.
func (r *run) allowDeletes(findings []Finding) error {
	before := r.deletes
	for _, f := range findings {
		if f.Kind == Extra {
			r.deletes++
		}
	}
	if r.MaxDelete == nil || r.deletes <= *r.MaxDelete {
		return nil
	}
	return fmt.Errorf("%w %d, with %s deleted: bucket %q has at least %s more that the source (database %q) lacks\n"+
		"check that --source is this sink's production and read what verify lists without --repair, before you raise the limit",
		ErrDeleteLimit, *r.MaxDelete, terminal.Plural(before, "document", "documents"), findings[0].Bucket, terminal.Count(r.deletes-before), r.Source.DB.Name())
}

// converge mends and reads again until a reading calls for no write.
//
// The source may change between a reading and the write, and the stream may apply
// that change first without a trace: a delete of what is not there yet, or a put
// of what is there still. The write then undoes it for good. Only a reading of
// the source after the write can tell, so the journal holds each object from
// before the write until after that reading, and an interrupt waits for it.
func (r *run) converge(interruptible context.Context, b *bucket, entry journalEntry, jobs []*job) error {
	if err := interruptible.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(interruptible))
	defer cancel()
	defer context.AfterFunc(interruptible, func() { time.AfterFunc(interruptGrace, cancel) })()

	for round := 0; ; round++ {
		var busy []*job
		var writes []write
		for _, j := range jobs {
			mends, err := r.mends(ctx, b, j)
			if err != nil {
				return err
			}
			before := len(writes)
			for _, m := range mends {
				if _, refused := j.refused[m.versionID]; !refused {
					j.copied[m.versionID] = j.copied[m.versionID] || m.copies
					writes = append(writes, write{j, m})
				}
			}
			if len(writes) > before {
				busy = append(busy, j)
			}
			maps.Copy(j.left, j.refused)
		}
		if jobs = busy; len(jobs) == 0 {
			return r.forget(ctx, entry)
		}
		if err := r.remember(ctx, &entry, jobs); err != nil {
			return err
		}
		if round == maxRounds {
			r.summary.Unchecked += len(jobs)
			return nil
		}
		err := r.write(ctx, writes)
		if err == nil {
			b, err = r.refresh(ctx, b.name, jobs)
		}
		if err != nil {
			return fmt.Errorf("%w\nrun verify --repair again: its last writes have not been checked against the source", err)
		}
		if b.sink == nil {
			return r.forget(ctx, entry)
		}
	}
}

// write is a mend and whose it is.
type write struct {
	job *job
	mend
}

func (r *run) write(ctx context.Context, writes []write) error {
	if r.beforeWrite != nil {
		r.beforeWrite()
	}
	// A mend that has been made finds its document changed, and does nothing a second time.
	return despiteLostCursors(ctx, writeWithin, func(ctx context.Context) error {
		var items []*batch.Item
		var owners []write
		for _, w := range writes {
			for _, step := range w.steps {
				items, owners = append(items, &batch.Item{Step: step}), append(owners, w)
			}
		}
		results, err := r.writer.ApplyAll(ctx, items)
		for i, result := range results {
			switch refused := owners[i].job.refused; {
			case len(result.Locked) > 0:
				refused[owners[i].versionID] = result.Locked[0].Error() + "; changing that takes --override-lock"
			case result.Outcome == processor.Parked:
				refused[owners[i].versionID] = result.Reason
			}
		}
		return err
	})
}

// refresh reads the bucket's records and the jobs' objects again.
func (r *run) refresh(ctx context.Context, name string, jobs []*job) (*bucket, error) {
	b, err := r.readBucket(ctx, name)
	if err != nil {
		return nil, err
	}
	targets := make([]target, len(jobs))
	for i, j := range jobs {
		targets[i] = j.target
	}
	readings, err := r.reread(ctx, b, targets, 0) // they fitted the budget a moment ago
	for i, o := range readings {
		jobs[i].reading = o
	}
	return b, err
}
