package worker

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"mongo-processor/internal/observe/metrics"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/store/sink"
)

// lane runs one transaction at a time.
type lane struct {
	*assignment
	writer *batch.Writer
	outage *backoff.ExponentialBackOff
}

func (a *assignment) runLane(writer *batch.Writer) {
	l := lane{a, writer, a.newBackoff()}
	for {
		j := a.queue.take(a.taking)
		if j == nil {
			return
		}
		// Checked with the job in hand, since the wait for one can be long.
		if !a.mayWrite() {
			a.queue.giveBack(j, j.drains)
			_ = batch.Sleep(a.taking, commitEvery) // take notices an end
			continue
		}
		l.run(j)
	}
}

// run applies a job or gives it back. A job that failed is kept during the
// pause that follows, so that the other lane does not retry it at once.
func (l *lane) run(j *job) {
	var waiting []*batch.Item
	var err error
	if j.drains {
		if waiting, err = l.readWaiting(j); err == nil && len(waiting) == 0 {
			if l.queue.isEmpty() {
				// Whatever failed was a drain, and no write is due that could show the recovery.
				l.writeHealth.note(l.working, nil)
			}
			l.queue.giveBack(j, false)
			return
		}
	}
	b, began := j.batch(waiting), time.Now()
	var applied batch.Applied
	if err == nil {
		applied, err = l.writer.Apply(l.working, b, l.inDoubt)
	}
	if j.drains {
		l.rememberRefusals(waiting, err)
	}
	if err != nil {
		_ = batch.Sleep(l.taking, l.pauseAfter(b.Entries(), err)) // take notices an end
		l.queue.giveBack(j, j.drains)
		return
	}
	l.outage.Reset()
	l.writeHealth.note(l.working, nil)
	l.report(j, b, applied, time.Since(began))
	l.queue.succeed(j, b, applied)
	l.noteMoved()
	if l.relay != nil {
		l.relay.Wake()
	}
}

func (w *Worker) drainer() parked.Drainer {
	return parked.Drainer{Topic: w.cfg.Topic, Mode: w.batchOptions.Mode}
}

// readWaiting returns the oldest waiting entries whose buckets now exist.
func (l *lane) readWaiting(j *job) (items []*batch.Item, err error) {
	var entries []*parked.Entry
	err = sink.Within(l.working, answerWithin, func(ctx context.Context) error {
		checkpoints, err := l.sink.Checkpoints(ctx, l.cfg.Topic)
		if err != nil {
			return err
		}
		entries, err = parked.NewStore(l.sink).NextReady(ctx, l.drainer(), j.maxEntries, l.cfg.Batch.MaxBytes)
		entries = parkedBefore(checkpoints, entries)
		return err
	})
	for _, entry := range entries {
		item := l.refused[entry.ID]
		if item == nil {
			item = batch.Retry(l.batchOptions.Processor, entry, entry.Value)
		}
		items = append(items, item)
	}
	return items, err
}

// parkedBefore ends entries at the first that was parked after the checkpoints were
// read. A scan is no snapshot: it can meet a partition's newest batch and have
// passed the place of the one before. It has passed nothing at its first entry.
func parkedBefore(checkpoints map[int32]*sink.Checkpoint, entries []*parked.Entry) []*parked.Entry {
	for i, entry := range entries {
		if c := checkpoints[entry.Partition]; i > 0 && (c == nil || c.Topic == entry.Topic && entry.Order >= c.Order) {
			return entries[:i]
		}
	}
	return entries
}

// rememberRefusals keeps the marks that a refusal left on waiting entries, for when they are read again.
func (l *lane) rememberRefusals(items []*batch.Item, err error) {
	for _, item := range items {
		if errors.Is(err, batch.ErrRefusedItem) {
			l.refused[item.Parked.ID] = item
		} else if err == nil || errors.Is(err, parked.ErrChanged) {
			delete(l.refused, item.Parked.ID)
		}
	}
}

// inDoubt waits before a commit's result is asked for again.
func (l *lane) inDoubt(ctx context.Context, err error) error {
	l.writeHealth.note(ctx, err)
	l.metrics.Retry(metrics.Outage)
	return batch.Sleep(ctx, l.outage.NextBackOff())
}

// pauseAfter deals with a failed attempt, and says how long to wait before the next.
func (l *lane) pauseAfter(entries int, err error) time.Duration {
	switch {
	case l.working.Err() != nil, errors.Is(err, parked.ErrChanged):
		return 0
	case errors.Is(err, sink.ErrHeld), errors.Is(err, sink.ErrFenced), errors.Is(err, sink.ErrNewerFormat):
		l.end(err)
		return 0
	}
	wait, again := l.queue.fail(entries, err)
	if !again {
		l.writeHealth.note(l.working, err)
		l.metrics.Retry(metrics.Outage)
		return l.outage.NextBackOff()
	}
	if sink.IsConflict(err) {
		l.metrics.Retry(metrics.Conflict)
	}
	if wait >= batch.LongConflict {
		l.conflicts.Failed("batches keep conflicting with another writer; retrying", "error", sink.Cause(err))
	}
	l.log.Debug("trying a batch again", "entries", entries, "error", sink.Cause(err))
	return wait
}
