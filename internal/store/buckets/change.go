// Package buckets creates, updates and deletes whole buckets as production
// does, and remembers which of the sink's buckets are the mirror's.
package buckets

import (
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Change is what should become of one incarnation of a bucket.
type Change struct {
	Name, Incarnation string
	// Record is the whole document for __metastore. Nil deletes the bucket.
	Record bson.Raw
	// Adopt takes over a bucket of that name that is the site's own.
	Adopt bool
	// Restore applies it even if that incarnation is gone, or older than the
	// sink's. It is for a repair or a rollback, which know better than the stream.
	Restore bool
}

// ErrSitesOwn parks a change to a bucket that the mirror did not make.
var ErrSitesOwn = errors.New("is this site's own")
