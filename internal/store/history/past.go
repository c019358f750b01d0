package history

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/store/sink"
	"mongo-processor/object"
)

// codeCursorNotFound is MongoDB's answer for a cursor that was left idle too long.
const codeCursorNotFound = 43

// Displacing is the origin of a rollback's changes to whole buckets.
const Displacing = "rollback (bucket)"

// Past is one document that has changed since an instant.
type Past struct {
	// VersionID is the document's address: "" for the master.
	Name, VersionID string
	// Then is the document at that instant. It is nil if there was none, or it counted as absent.
	Then *object.Metadata
	// Moved is the latest recorded state of that same content whose placement
	// another service had changed, if there is one.
	Moved *object.Metadata
	// Displaced is the document as it was when its bucket made way for an earlier one, if that is its last change.
	Displaced *object.Metadata
	// Size is that of the document as the last recorded change left it.
	Size int

	placement int64
}

// IsMoved reports whether another service has changed the placement of stored
// since the last recorded change. A change that an entry brought is recorded, so is no such move.
func (p *Past) IsMoved(stored *object.Metadata) bool {
	return stored != nil && placementOf(stored) != p.placement
}

// Pasts visits each document that has changed in the scope's one bucket, by name. An
// object's versions come oldest first, and then its master. MongoDB does the sorting, and
// only one document is held here however many changes it has had.
func (s *Store) Pasts(ctx context.Context, scope Scope, visit func(*Past) error) error {
	var done *Past
	for {
		resumed := done
		err := s.pastsAfter(ctx, scope, resumed, func(p *Past) error {
			done = p
			return visit(p)
		})
		// A cursor times out while a preview waits in a pager, or a batch waits for a lock.
		if !isLostCursor(err) || done == resumed {
			return err
		}
	}
}

func isLostCursor(err error) bool {
	_, reading := errors.AsType[*readError](err)
	return reading && sink.HasCode(err, codeCursorNotFound)
}

func (s *Store) pastsAfter(ctx context.Context, scope Scope, done *Past, visit func(*Past) error) error {
	pipeline := scope.rows("changes.record", "changes.fields", "bucket")
	if done != nil {
		pipeline = append(pipeline, stage("$match", bson.M{"$or": bson.A{
			bson.M{"changes.name": bson.M{"$gt": done.Name}},
			bson.M{"changes.name": done.Name, "changes.versionId": bson.M{"$lt": done.VersionID}},
		}}))
	}
	pipeline = append(pipeline, stage("$sort", bson.D{
		{Key: "changes.name", Value: 1}, {Key: "changes.versionId", Value: -1},
		{Key: "clusterTime", Value: 1}, {Key: "changes.step", Value: 1},
	}))
	var past *Past
	err := eachRaw(ctx, s, pipeline, func(raw bson.Raw) error {
		r := readRow(raw)
		before, err := r.before()
		if err != nil {
			return err
		}
		c := r.Change
		switch {
		case past == nil || past.Name != c.Name || past.VersionID != c.VersionID:
			if past != nil {
				if err := visit(past); err != nil {
					return err
				}
			}
			past = &Past{Name: c.Name, VersionID: c.VersionID, Then: before}
		case past.IsMoved(before) && (past.Then == nil || past.Then.SameContent(before)):
			past.Moved = before
		}
		past.Size, past.placement, past.Displaced = c.Size, c.Placement, nil
		if r.Origin == Displacing {
			past.Displaced = before
		}
		return nil
	})
	if err != nil || past == nil {
		return err
	}
	return visit(past)
}

// readRow copies what a Past needs out of a row, at a fraction of the cost of the driver's decoder.
func readRow(raw bson.Raw) (r row) {
	format, _ := rawdoc.Get(raw, "format").AsInt64OK()
	r.Format, r.Origin = int(format), rawdoc.Text(rawdoc.Get(raw, "origin"))
	for name, value := range rawdoc.Fields(rawdoc.Get(raw, "changes").Value) {
		switch number, _ := value.AsInt64OK(); string(name) {
		case "name":
			r.Change.Name = rawdoc.Text(value)
		case "versionId":
			r.Change.VersionID = rawdoc.Text(value)
		case "before":
			r.Change.Before.Value = slices.Clone(value.Value)
		case "size":
			r.Change.Size = int(number)
		case "placement":
			r.Change.Placement = number
		}
	}
	return r
}

// before returns the live document that a change found, or nil.
func (r row) before() (*object.Metadata, error) {
	if err := sink.CheckFormat("the history", r.Format); err != nil || r.Change.Before.Value == nil {
		return nil, err
	}
	m, err := object.NewMetadata(r.Change.Before.Value)
	if err != nil {
		return nil, fmt.Errorf("read the history of %q: %w", r.Change.Name, err)
	}
	return m.Live(r.Change.VersionID), nil
}
