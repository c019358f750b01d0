package worker

import (
	"sync/atomic"
	"time"

	"mongo-processor/internal/metrics"
)

// backlog is what a worker's partitions hold that is not applied yet.
type backlog struct {
	entries int64
	// oldest is the time of the oldest of them, if there are any.
	oldest time.Time
}

// lag is what outlasts an assignment.
type lag struct {
	// last is the backlog when partitions were last given up, so that the lag
	// keeps growing through an outage that prevents the next claim.
	last atomic.Pointer[backlog]
	// retention is the topic's, as a time.Duration, or 0 if there is none or it is unknown.
	retention atomic.Int64
}

func (l *lag) remember(b backlog) { l.last.Store(&b) }

func (w *Worker) measureLag() metrics.Lag {
	var b backlog
	if a := w.currentAssignment(); a != nil {
		b = a.queue.backlog()
	} else if m := w.member.Load(); m != nil && m.joined.Load() && m.assigned.Load() == 0 {
		w.lag.remember(b) // the partitions are other workers'
	} else if last := w.lag.last.Load(); last != nil {
		b = *last
	}
	if b.entries == 0 {
		return metrics.Lag{}
	}
	age := max(0, time.Since(b.oldest))
	measured := metrics.Lag{Seconds: age.Seconds(), Entries: b.entries}
	if retention := w.lag.retention.Load(); retention > 0 {
		measured.RetentionUsed = min(1, float64(age)/float64(retention))
	}
	return measured
}
