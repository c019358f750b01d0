package schedule

import (
	"math"

	"mongo-processor/internal/store/batch"
)

// overlap sizes batches for a stream that keeps returning to the same objects.
// There, one large batch shuts the other lane out, and MongoDB works on one
// core; two small ones can run side by side.
//
// What a lane gets before it meets the other's objects is inversely proportional
// to how many the other holds, so both do best at the square root of the product.
type overlap struct {
	// product is a running mean, and 0 while the lanes do not meet.
	product float64
}

// met notes that a lane could take only got entries beside a job that holds so many.
func (o *overlap) met(held, got int) {
	product := float64(held) * float64(got+1)
	if o.product == 0 {
		o.product = product
	}
	o.product += (product - o.product) / 8
}

// missed notes a full batch that met nothing, so that the size creeps back up.
func (o *overlap) missed() { o.product = min(o.product*1.05, math.MaxInt32) }

// limit returns the size at which both lanes can run, or usual if that would be
// too small to pay for its queries to so many buckets.
func (o *overlap) limit(usual, buckets int) int {
	if size := int(math.Sqrt(o.product)); size >= max(2*worthALane, batch.EntriesPerBucket*buckets) {
		return min(size, usual)
	}
	return usual
}
