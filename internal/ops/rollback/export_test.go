package rollback

import "testing"

// LimitBatches makes a small rollback take several batches, until the test ends.
func LimitBatches(t *testing.T, documents int) {
	usual := batchLimit
	batchLimit.documents = documents
	t.Cleanup(func() { batchLimit = usual })
}
