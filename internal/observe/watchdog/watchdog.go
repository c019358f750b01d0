// Package watchdog notices that a service gets nowhere, and says what it waits for.
package watchdog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"mongo-processor/internal/when"
)

// ErrStalled is how Watch ends.
var ErrStalled = errors.New("no progress")

// Watchdog is safe for concurrent use. Its zero value is ready.
type Watchdog struct {
	// waits holds when each began, by what it is for.
	waits sync.Map

	mu         sync.Mutex
	progressAt time.Time
}

// Await notes a wait, until the function that it returns is called. what
// completes the sentence "waiting for …".
func (w *Watchdog) Await(what string) (done func()) {
	w.waits.Store(what, time.Now())
	return func() { w.waits.Delete(what) }
}

// Progressed says that the service got somewhere, or has nothing to do.
func (w *Watchdog) Progressed() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progressAt = time.Now()
}

// Watch returns ErrStalled, with the waits, once there has been no progress for
// so long. It returns nil when ctx ends.
func (w *Watchdog) Watch(ctx context.Context, patience time.Duration) error {
	for left := patience; left > 0; {
		if when.Sleep(ctx, left) != nil {
			return nil
		}
		w.mu.Lock()
		left = patience - time.Since(w.progressAt)
		w.mu.Unlock()
	}
	var waits []string
	for what, since := range w.waits.Range {
		began, _ := since.(time.Time)
		waits = append(waits, fmt.Sprintf(", waiting for %s (%v)", what, time.Since(began).Round(time.Second)))
	}
	slices.Sort(waits)
	return fmt.Errorf("%w for %v%s", ErrStalled, patience, strings.Join(waits, ""))
}
