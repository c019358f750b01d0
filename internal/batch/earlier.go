package batch

import (
	"time"

	"mongo-processor/internal/parked"
)

// PredatesBucket reports whether a batch would keep a waiting entry out of a
// bucket created at the given time, for a preview of that batch.
func PredatesBucket(entry *parked.Entry, created time.Time) bool {
	return entry.State == parked.Waiting && entry.RecordTime.Unix() > 0 && created.Sub(entry.RecordTime) > bucketAgeMargin
}
