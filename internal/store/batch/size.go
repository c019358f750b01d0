package batch

import (
	"errors"
	"time"

	"mongo-processor/internal/store/sink"
)

const (
	// A conflict is waited out for longer each time, up to maxConflictWait.
	minConflictWait = 2 * time.Millisecond
	maxConflictWait = 500 * time.Millisecond
	// LongConflict is a wait that only a long run of conflicts leads to.
	LongConflict = 400 * time.Millisecond
	// A run of conflicts that so many halvings have not ended is a lock, such as a
	// slow commit's, and a tiny batch would only waste the opening. So the size
	// is put back, and stays for some ten seconds before halving is tried again.
	lockedFrom, lockedUntil = 8, 28
)

const (
	// usualEntries is enough to hide a transaction's fixed cost. More only holds locks and memory for longer.
	usualEntries = 2500
	// EntriesPerBucket hides the cost of each bucket's own query, which is that of about five entries.
	EntriesPerBucket = 10
)

// Fitting is the size of batch, up to maxEntries, that suits a stream spread over so many buckets.
func Fitting(maxEntries, buckets int) int {
	return min(maxEntries, max(usualEntries, EntriesPerBucket*buckets))
}

// Size adapts the size of a writer's batches to what gets committed: it halves
// when work is thrown away, and doubles back. It is not safe for concurrent use.
type Size struct {
	max, entries int
	// conflicts counts those since the last commit, and unshrunk is the size before them.
	conflicts, unshrunk int
}

// NewSize returns a size that starts at its maximum.
func NewSize(maxEntries int) *Size { return &Size{max: maxEntries, entries: maxEntries} }

// Entries is the most that the next batch should hold.
func (s *Size) Entries() int { return s.entries }

// Succeeded notes a committed batch.
func (s *Size) Succeeded(entries int) {
	s.conflicts = 0
	s.entries = min(s.max, max(s.entries, 2*entries))
}

// Failed notes a batch that failed. It says whether to try again and how soon,
// or that err is not a matter of size or timing.
func (s *Size) Failed(entries int, err error) (wait time.Duration, again bool) {
	switch {
	case errors.Is(err, ErrRefusedItem):
		// Refusals come in runs, and each costs an attempt: keep those cheap.
	case sink.IsTooLarge(err) && entries > 1:
	case sink.IsConflict(err):
		if s.conflicts++; s.conflicts == 1 {
			s.unshrunk = s.entries
		}
		wait = jittered(min(minConflictWait<<min(s.conflicts, 10), maxConflictWait))
		if lockedFrom <= s.conflicts && s.conflicts < lockedUntil {
			s.entries = s.unshrunk
			return wait, true
		}
	case errors.Is(err, sink.ErrNoAnswer):
		// It counts as an outage, but a slow server may yet finish a smaller batch in time.
		s.entries = max(1, entries/2)
		return 0, false
	default:
		return 0, false
	}
	s.entries = max(1, entries/2)
	return wait, true
}
