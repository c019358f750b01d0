package buckets

import (
	"bytes"
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/wire"
)

// Finish carries out a decision after which its change is done. It returns a
// *sink.NoCollectionError if the bucket needs its collection first.
func (s *Store) Finish(ctx context.Context, d Decision) error {
	c := d.change
	switch d.Action {
	case Leave:
		return nil
	case Bury:
		return s.note(ctx, incarnation{Name: c.Name, ID: c.Incarnation, State: gone})
	case Remove, Empty:
		return sink.ErrConflict // another writer has undone what was cleared away
	}
	if err := s.sink.RequireCollections(ctx, []string{c.Name}); err != nil {
		return err
	}
	if d.Action == Create {
		if err := s.sink.KeepCollection(ctx, c.Name); err != nil {
			return err
		}
	}
	if err := s.note(ctx, incarnation{Name: c.Name, ID: c.Incarnation, State: live}); err != nil {
		return err
	}
	if LineID(d.Stored) != LineID(c.Record) || wire.Incarnation(d.Stored) != c.Incarnation {
		if err := s.removeLine(ctx, d.Stored); err != nil {
			return err
		}
	}
	if err := s.addLine(ctx, c.Record); err != nil || bytes.Equal(d.Stored, c.Record) {
		return err
	}
	if _, err := s.sink.DB.Collection(sink.Metastore).ReplaceOne(ctx, sink.ByID(c.Name), c.Record, options.Replace().SetUpsert(true)); err != nil {
		return sink.Refusal(fmt.Errorf("write the bucket's record: %w", err))
	}
	return nil
}

// LineID returns the _id of a record's line in Lines, or "" if it has no owner.
func LineID(record bson.Raw) string {
	owner := rawdoc.Text(rawdoc.Member(rawdoc.Get(record, "value"), "owner"))
	if owner == "" {
		return ""
	}
	return owner + "..|.." + rawdoc.Text(rawdoc.Get(record, "_id"))
}

// addLine leaves one that is there as it is.
func (s *Store) addLine(ctx context.Context, record bson.Raw) error {
	if LineID(record) == "" {
		return nil
	}
	var line bson.D
	for _, name := range []string{"creationDate", "ingestion"} {
		value := rawdoc.Member(rawdoc.Get(record, "value"), name)
		if value.Type == 0 {
			value.Type = bson.TypeNull
		}
		line = append(line, bson.E{Key: name, Value: value})
	}
	_, err := s.sink.DB.Collection(Lines).UpdateByID(ctx, LineID(record),
		bson.D{{Key: "$setOnInsert", Value: bson.D{{Key: "value", Value: line}}}}, options.UpdateOne().SetUpsert(true))
	if err != nil {
		return sink.Refusal(fmt.Errorf("write to %s: %w", Lines, err))
	}
	return nil
}

func (s *Store) removeLine(ctx context.Context, record bson.Raw) error {
	if LineID(record) == "" {
		return nil
	}
	if _, err := s.sink.DB.Collection(Lines).DeleteOne(ctx, sink.ByID(LineID(record))); err != nil {
		return fmt.Errorf("write to %s: %w", Lines, err)
	}
	return nil
}
