package logging

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

const throttleInterval = 10 * time.Second

// Throttle logs one kind of repeating failure at a bounded rate. Use one for
// each thing that can fail. It is safe for concurrent use.
type Throttle struct {
	log   *slog.Logger
	level slog.Level

	mu        sync.Mutex
	failures  int       // since the last recovery line
	since     time.Time // when the first of them happened
	loggedAt  time.Time // the last failure line
	announced bool      // a failure line awaits its recovery line
}

// NewThrottle returns a Throttle that logs failures at level.
func NewThrottle(log *slog.Logger, level slog.Level) *Throttle {
	return &Throttle{log: log, level: level}
}

// Failed logs the first failure at once, and later ones at most every 10 s, with
// their count. The limit holds across recoveries, so flapping cannot flood the log.
func (t *Throttle) Failed(message string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failures == 0 {
		t.since = time.Now()
	}
	t.failures++
	if time.Since(t.loggedAt) < throttleInterval {
		return
	}
	t.loggedAt, t.announced = time.Now(), true
	log := t.log.With(args...)
	if t.failures > 1 {
		log = log.With(t.tally()...)
	}
	log.Log(context.Background(), t.level, message)
}

// Recovered logs message at info if a failure was logged since the last recovery.
// Otherwise it logs nothing, so it can be called after every success.
func (t *Throttle) Recovered(message string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.announced {
		t.log.With(args...).Info(message, t.tally()...)
		t.failures, t.announced = 0, false
	} else if t.failures > 0 && time.Since(t.loggedAt) >= throttleInterval {
		t.failures = 0 // a short relapse, which is no part of the next outage
	}
}

func (t *Throttle) tally() []any {
	return []any{"failures", t.failures, "failingFor", time.Since(t.since).Round(time.Millisecond)}
}
