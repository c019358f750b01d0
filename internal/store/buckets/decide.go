package buckets

import (
	"bytes"
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/wire"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// Action is the next thing that a change needs.
type Action int

// The actions. A change is done after any but the last two.
const (
	// Leave writes nothing.
	Leave Action = iota
	// Bury remembers that the change's incarnation is gone.
	Bury
	// Create and Update store the record and its line.
	Create
	Update
	// Remove takes away the record that is there, and Empty the collection of one that was.
	Remove
	Empty
)

// Decision is what a change does next.
type Decision struct {
	Action Action
	// Result is how the change ends, provided that no lock keeps a bucket.
	Result processor.Result
	// Stored is the record that the sink has, or nil.
	Stored bson.Raw

	change   Change
	emptying incarnation
	// lockWrites is the sink's count for a Remove.
	lockWrites int64
}

// Repeats reports whether an earlier decision still holds, and with it a search for locks made since.
func (d Decision) Repeats(earlier Decision) bool {
	return d.Action == earlier.Action && bytes.Equal(d.Stored, earlier.Stored) && d.lockWrites == earlier.lockWrites
}

// situation is what the sink has under a change's name.
type situation struct {
	stored bson.Raw
	// mirrored is true if the stored record is the mirror's, and buried if the change's incarnation is gone.
	mirrored, buried bool
	lacksLine        bool
	emptying         *incarnation
}

// Decide says what a change would do next. It only reads.
func (s *Store) Decide(ctx context.Context, change Change) (Decision, error) {
	var found situation
	records, err := s.Records(ctx, []string{change.Name})
	if err != nil {
		return Decision{}, fmt.Errorf("read the bucket's record: %w", err)
	} else if len(records) > 0 {
		found.stored = records[0]
	}
	storedID := wire.Incarnation(found.stored)
	if change.Record != nil {
		change.Incarnation = wire.Incarnation(change.Record)
	}
	_, found.mirrored = s.pretended[change.Name]
	found.buried = s.pretendedGone[key(change.Name, change.Incarnation)]
	if id := LineID(found.stored); id != "" && !found.mirrored {
		lines, err := s.sink.DB.Collection(Lines).CountDocuments(ctx, sink.ByID(id))
		if err != nil {
			return Decision{}, fmt.Errorf("read %s: %w", Lines, err)
		}
		found.lacksLine = lines == 0
	}
	known, err := s.find(ctx, bson.D{{Key: "$or", Value: []bson.D{
		{{Key: "_id", Value: sink.In([]string{key(change.Name, storedID), key(change.Name, change.Incarnation)})}},
		{{Key: "state", Value: emptying}, {Key: "name", Value: change.Name}},
	}}})
	for _, i := range known {
		found.mirrored = found.mirrored || i.ID == storedID && i.State != gone
		found.buried = found.buried || i.ID == change.Incarnation && i.ID != "" && i.State != live
		if i.State == emptying {
			found.emptying = &i
		}
	}
	d := found.decide(change)
	if err == nil && d.Action == Remove {
		d.lockWrites, err = s.sink.LockWrites(ctx, change.Name)
	}
	return d, err
}

func (f situation) decide(c Change) Decision {
	d := Decision{Stored: f.stored, change: c}
	var err error
	if c.Record == nil {
		d.Action, d.Result.Outcome, d.Result.Reason, err = f.delete(c)
	} else {
		d.Action, d.Result.Outcome, d.Result.Reason, err = f.put(c)
	}
	if err != nil {
		d.Result = processor.Result{Outcome: processor.Parked, Reason: err.Error(), Err: err}
	}
	d.Result.Address.Bucket = c.Name
	if f.emptying != nil {
		d.Action, d.emptying = Empty, *f.emptying
		if f.stored != nil && wire.Incarnation(f.stored) == f.emptying.ID {
			d.Action = Remove // a mongod without transactions was stopped half way
		}
	}
	return d
}

// isStored reports whether the sink's record is of the change's incarnation. Two
// records that name none are the same only if the mirror made the sink's.
func (f situation) isStored(c Change) bool {
	return f.stored != nil && wire.Incarnation(f.stored) == c.Incarnation && (c.Incarnation != "" || f.mirrored)
}

func (f situation) delete(c Change) (Action, processor.Outcome, string, error) {
	switch {
	case f.isStored(c), f.stored != nil && !f.mirrored && c.Adopt:
		return Remove, processor.Deleted, "the bucket is deleted", nil
	case f.stored != nil && !f.mirrored:
		return Bury, "", "", fmt.Errorf(`bucket %q %w, so it is not deleted. "parked discard" keeps it; `+
			`"parked replay --adopt ID", with this entry's id, deletes it and all its objects`, c.Name, ErrSitesOwn)
	default:
		return Bury, processor.Ignored, "no such bucket is stored", nil
	}
}

func (f situation) put(c Change) (Action, processor.Outcome, string, error) {
	wanted, err := object.ParseBucket(c.Record)
	if err != nil {
		return Leave, "", "", fmt.Errorf("record: %w", err)
	}
	for name := range rawdoc.Fields(c.Record) {
		if bytes.HasPrefix(name, []byte("$")) {
			return Leave, "", "", fmt.Errorf("record: MongoDB cannot store its field %.100q", name)
		}
	}
	same := f.isStored(c)
	switch {
	case f.buried && !c.Restore && f.stored == nil:
		// Production may have put the record back. If this is only a repeat, so is the delete that follows.
		return Leave, "", "", cameBackError(c.Name)
	case f.buried && !c.Restore && !same:
		return Leave, processor.Ignored, "that bucket has been deleted", nil
	case f.stored == nil:
		return Create, processor.Written, "the bucket is created", nil
	case !same && f.mirrored && !c.Restore && predates(wanted, f.stored):
		return Bury, processor.Ignored, "a later bucket has that name", nil
	case !same && f.mirrored:
		return Remove, processor.Written, "the bucket replaces another of that name", nil
	case !same && !c.Adopt:
		return Leave, "", "", fmt.Errorf(`bucket %q %w, so it is not overwritten. To give it production's record and keep its objects, `+
			`run "parked replay --adopt --bucket NAME"; or delete it here, and run "parked replay"`, c.Name, ErrSitesOwn)
	case keyFormat(f.stored) != wanted.Format:
		return Leave, "", "", fmt.Errorf(`bucket %q has vFormat %s here and %s at the source, which would hide its objects. Delete it here, `+
			`and run "verify --repair"`, c.Name, keyFormat(f.stored), wanted.Format)
	case bytes.Equal(f.stored, c.Record) && f.lacksLine:
		return Update, processor.Written, "the bucket is listed for its owner again", nil
	case bytes.Equal(f.stored, c.Record):
		return Update, processor.Duplicate, "the bucket's record is unchanged", nil
	default:
		return Update, processor.Written, "the bucket's record is updated", nil
	}
}

func predates(b *object.Bucket, record bson.Raw) bool {
	other, err := object.ParseBucket(record)
	return err == nil && !b.Created.IsZero() && b.Created.Before(other.Created)
}

// keyFormat reads even a record that the pipeline cannot use.
func keyFormat(record bson.Raw) object.KeyFormat {
	if rawdoc.Text(rawdoc.Get(record, "vFormat")) == string(object.V1) {
		return object.V1
	}
	return object.V0
}
