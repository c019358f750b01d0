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

// retry says whether a command should try a failed batch again in halves, and how
// soon. failures counts those since its last commit.
func retry(err error, entries, failures int) (wait time.Duration, again bool) {
	switch {
	case errors.Is(err, ErrRefusedItem), sink.IsTooLarge(err) && entries > 1:
		return 0, true
	case sink.IsConflict(err):
		return jittered(min(minConflictWait<<min(failures, 10), maxConflictWait)), true
	default:
		return 0, false
	}
}
