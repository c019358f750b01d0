package worker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"mongo-processor/internal/observe/watchdog"
	"mongo-processor/internal/when"
)

// stallAfter outlasts a dead writer's locks, which MongoDB frees within 90 s.
const stallAfter = 3 * time.Minute

// longestCircle is how many waits are remembered.
const longestCircle = 100

// watchProgress returns watchdog.ErrStalled once the worker has for too long waited for
// nothing new, be it one thing or the same few in a circle. It returns nil when ctx ends.
func (w *Worker) watchProgress(ctx context.Context) error {
	var lately []string
	for since := time.Now(); when.Sleep(ctx, w.stallAfter/20) == nil; {
		switch what := w.waitingFor(); {
		case w.worked.Swap(false) || what == "":
			lately, since = nil, time.Now()
		case !slices.Contains(lately, what):
			lately, since = append(lately[max(0, len(lately)-longestCircle):], what), time.Now()
		case time.Since(since) >= w.stallAfter:
			for _, h := range []*health{w.kafkaHealth, w.readHealth, w.writeHealth} {
				if cause := h.cause.Load(); cause != nil {
					what += "; " + *cause
				}
			}
			return fmt.Errorf("%w for %v, waiting for %s", watchdog.ErrStalled, w.stallAfter, what)
		}
	}
	return nil
}

// waitingFor names the work that is next, and is empty if there is none. The
// schedule serves the oldest entry first, so one stuck partition shows too.
func (w *Worker) waitingFor() string {
	a := w.currentAssignment()
	if a != nil && !w.breakerOpen() {
		if b := a.queue.Backlog(); b.Fetched {
			return fmt.Sprintf("partition %d to apply offset %d", b.Partition, b.Offset)
		} else if b.Entries > 0 {
			return fmt.Sprintf("Kafka to send offset %d of partition %d", b.Offset, b.Partition)
		}
		if a.queue.HasFollowUps() {
			return "MongoDB to take the entries whose bucket has come, or the masters left to settle"
		}
	}
	switch {
	case !w.readHealth.ok() || !w.writeHealth.ok():
		return "MongoDB"
	case !w.kafkaHealth.ok():
		return "Kafka"
	case a == nil && !w.isSpare() && !w.held.Load():
		return "the group to give it partitions"
	default:
		return ""
	}
}
