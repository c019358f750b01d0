package capture

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// waits knows what capture is waiting for, and when it last got anywhere.
type waits struct {
	mu         sync.Mutex
	since      map[string]time.Time
	progressAt time.Time
}

func newWaits() *waits { return &waits{since: map[string]time.Time{}, progressAt: time.Now()} }

// on notes a wait, until the function that it returns is called.
func (w *waits) on(what string) (done func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since[what] = time.Now()
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.since, what)
	}
}

func (w *waits) progressed() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progressAt = time.Now()
}

// stall is a session that made no progress. There is always some to make, since
// even an idle oplog moves.
type stall struct {
	after     time.Duration
	waitingOn []string
}

func (s *stall) Error() string {
	if len(s.waitingOn) == 0 {
		return fmt.Sprintf("no progress for %v: the change stream answers, but its time stands still", s.after)
	}
	return fmt.Sprintf("no progress for %v, waiting for %s", s.after, strings.Join(s.waitingOn, " and for "))
}

// watch returns a *stall once there has been no progress for so long, or nil when ctx ends.
func (w *waits) watch(ctx context.Context, patience time.Duration) error {
	for left := patience; left > 0; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(left):
		}
		w.mu.Lock()
		left = patience - time.Since(w.progressAt)
		w.mu.Unlock()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	s := &stall{after: patience}
	for what, since := range w.since {
		if waited := time.Since(since); waited > 2*pageWait {
			s.waitingOn = append(s.waitingOn, fmt.Sprintf("%s (%v)", what, waited.Round(time.Second)))
		}
	}
	slices.Sort(s.waitingOn)
	return s
}
