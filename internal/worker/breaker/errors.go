package breaker

import (
	"sync"
	"time"
)

// errorEvery is Backbeat's pace, which Zenko's alert on the count's rate expects
// however far apart the rounds are.
const errorEvery = 10 * time.Second

// errorCount rises when a round cannot query Prometheus, and steadily until one can.
type errorCount struct {
	mu sync.Mutex
	// since is zero unless the last round failed; past is the count before it.
	since time.Time
	past  int
}

func (c *errorCount) note(failed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !failed {
		c.past, c.since = c.past+c.current(), time.Time{}
	} else if c.since.IsZero() {
		c.since = time.Now()
	}
}

func (c *errorCount) total() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.past + c.current()
}

func (c *errorCount) current() int {
	if c.since.IsZero() {
		return 0
	}
	return 1 + int(time.Since(c.since)/errorEvery)
}
