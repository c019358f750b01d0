package sink

import (
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// DropScratch drops the whole database. It is only for one that the caller made.
func (s *Sink) DropScratch(ctx context.Context) error {
	err := s.DB.Drop(ctx)
	if !IsRefusal(err) {
		return err
	}
	// A readWrite user may not drop a database, but it goes with its last collection.
	names, err := s.DB.ListCollectionNames(ctx, bson.D{})
	for _, name := range names {
		err = errors.Join(err, s.DB.Collection(name).Drop(ctx))
	}
	return err
}
