package worker

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/store/sink"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// report counts and logs a committed batch.
func (l *lane) report(j *job, b batch.Batch, applied batch.Applied, took time.Duration) {
	l.metrics.Batch(len(b.Items), took)
	now, next := time.Now(), 0
	for _, s := range j.shares {
		for _, r := range s.records {
			if r.control {
				continue
			}
			if result := &applied.Results[next]; waitsForBucket(result) {
				l.metrics.Waiting()
			} else {
				l.metrics.Processed(string(result.Outcome), now.Sub(r.pulled))
			}
			next++
		}
	}
	for _, advance := range b.Advances {
		if !advance.To.RecordTime.IsZero() {
			l.metrics.SetLastApplied(advance.To.RecordTime)
		}
	}

	parkedCount, firstParked := 0, 0
	verbose := l.log.Enabled(l.working, slog.LevelDebug)
	for i, item := range b.Items {
		result := &applied.Results[i]
		if item.Record == nil {
			continue
		}
		if verbose {
			l.log.Debug(string(result.Outcome), "partition", item.Record.Partition, "offset", item.Record.Offset,
				"bucket", result.Address.Bucket, "key", result.Address.Name, "reason", result.Reason)
		}
		if item.Parked != nil && !waitsForBucket(result) {
			l.metrics.Processed(string(result.Outcome), took)
		}
		switch {
		case errors.Is(result.Err, parked.ErrQueued):
			l.queue.wantDrain()
		case result.Outcome == processor.Parked:
			if parkedCount++; parkedCount == 1 {
				firstParked = i
			}
		}
	}
	if parkedCount > 0 {
		first := b.Items[firstParked].Record
		l.parkings.Failed(`entries were parked; see "mongo-processor parked list"`, "entries", parkedCount,
			"partition", first.Partition, "offset", first.Offset, "error", applied.Results[firstParked].Reason)
	}
	if l.sites != nil {
		l.countByLocation(b.Items, applied.Results)
	}
}

func waitsForBucket(result *processor.Result) bool {
	return errors.Is(result.Err, processor.ErrNoBucket) || errors.Is(result.Err, parked.ErrQueued)
}

// countByLocation takes each entry off Zenko's pending count, except one that still waits.
func (l *lane) countByLocation(items []*batch.Item, results []processor.Result) {
	// A parked entry's result has only the name of its bucket.
	unlocated := map[string]int{}
	for i, item := range items {
		switch result := &results[i]; {
		case item.Record == nil, waitsForBucket(result):
		case result.Outcome == processor.Written, result.Outcome == processor.Deleted:
			l.sites.Completed(result.Bucket.Location, 1)
		case result.Bucket != nil:
			l.sites.Dismissed(result.Bucket.Location, 1)
		case result.Address.Bucket != "":
			unlocated[result.Address.Bucket]++
		}
	}
	if len(unlocated) == 0 {
		return
	}
	err := sink.Within(l.working, answerWithin, func(ctx context.Context) error {
		records, err := l.sink.NewReader().Buckets(ctx, slices.Collect(maps.Keys(unlocated)))
		for _, record := range records {
			if bucket, err := object.ParseBucket(record); err == nil {
				l.sites.Dismissed(bucket.Location, unlocated[bucket.Name])
			}
		}
		return err
	})
	if err != nil {
		l.log.Warn("parked entries stay in the metrics topic's pending count, since their buckets cannot be read", "error", sink.Cause(err))
	}
}
