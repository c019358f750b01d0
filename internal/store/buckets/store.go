package buckets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/wire"
	"mongo-processor/object"
	"mongo-processor/processor"
)

const (
	ledgerName = "__processor_buckets"
	// Lines is Zenko's collection of each account's buckets, which ListBuckets reads.
	Lines = "__usersbucket"
)

// state is how far an incarnation has got.
type state string

const (
	live state = "live"
	// emptying has lost its record, and has yet to lose its collection.
	emptying state = "emptying"
	gone     state = "gone"
)

// incarnation is the ledger's document about one that the mirror has made or deleted.
type incarnation struct {
	Key    string `bson:"_id"`
	Format int    `bson:"format"`
	Name   string `bson:"name"`
	ID     string `bson:"incarnation"`
	State  state  `bson:"state"`

	// The rest is set while it is emptying. EmptiedTo is the last _id in the history.
	KeyFormat  object.KeyFormat `bson:"vFormat,omitempty"`
	Collection *bson.Binary     `bson:"collection,omitempty"`
	EmptiedTo  *string          `bson:"emptiedTo,omitempty"`
}

func key(name, id string) string { return name + "\x00" + id }

// Store is a sink's buckets. Its methods join the transaction of their context.
type Store struct {
	sink   *sink.Sink
	ledger *mongo.Collection
	// A dry run's records by name, and its deleted incarnations by key.
	pretended     map[string]bson.Raw
	pretendedGone map[string]bool
}

// NewStore returns the buckets of a sink.
func NewStore(s *sink.Sink) *Store {
	return &Store{s, s.DB.Collection(ledgerName), map[string]bson.Raw{}, map[string]bool{}}
}

// Pretend makes this Store answer as if a decision's change had been made. It is for a dry run.
func (s *Store) Pretend(d Decision) {
	if d.Action == Remove {
		s.pretendedGone[key(d.change.Name, wire.Incarnation(d.Stored))] = true
	}
	s.pretended[d.change.Name] = d.change.Record
}

// Records is a Reader's Buckets, but for what is pretended.
func (s *Store) Records(ctx context.Context, names []string) ([]bson.Raw, error) {
	var records []bson.Raw
	stored := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		record, changed := s.pretended[name]
		if record != nil {
			records = append(records, record)
		}
		return changed
	})
	found, err := s.sink.NewReader().Buckets(ctx, stored)
	return append(records, found...), err
}

// SetUp creates the collections that a change writes to, since a transaction cannot.
func (s *Store) SetUp(ctx context.Context) error {
	for _, name := range []string{sink.Metastore, Lines} {
		if err := s.sink.Create(ctx, name); err != nil {
			return err
		}
	}
	return s.sink.Create(ctx, ledgerName, mongo.IndexModel{Keys: bson.D{{Key: "state", Value: 1}, {Key: "name", Value: 1}}})
}

func (s *Store) find(ctx context.Context, filter bson.D) ([]incarnation, error) {
	found, err := sink.All[incarnation](ctx, s.ledger, filter)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", ledgerName, err)
	}
	for _, i := range found {
		if err := sink.CheckFormat(ledgerName, i.Format); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (s *Store) note(ctx context.Context, i incarnation) error {
	i.Key, i.Format = key(i.Name, i.ID), sink.Format
	if _, err := s.ledger.ReplaceOne(ctx, sink.ByID(i.Key), i, options.Replace().SetUpsert(true)); err != nil {
		return fmt.Errorf("write to %s: %w", ledgerName, err)
	}
	return nil
}

// Mirrored reports whether the stream or a repair made an incarnation, or has taken it over.
func (s *Store) Mirrored(ctx context.Context, name, id string) (bool, error) {
	found, err := s.find(ctx, sink.ByID(key(name, id)))
	return len(found) > 0 && found[0].State == live, err
}

var deleted = bson.E{Key: "state", Value: sink.In([]state{emptying, gone})}

// Gone returns the incarnations that have been deleted, of each of the names that has any.
func (s *Store) Gone(ctx context.Context, names []string) (map[string][]string, error) {
	found, err := s.find(ctx, bson.D{deleted, {Key: "name", Value: sink.In(names)}})
	byName := map[string][]string{}
	for _, i := range found {
		if i.ID != "" {
			byName[i.Name] = append(byName[i.Name], i.ID)
		}
	}
	return byName, err
}

// Known returns, sorted, every name that has a record or has had an incarnation deleted.
func (s *Store) Known(ctx context.Context) ([]string, error) {
	recorded, err := sink.Values(ctx, s.sink.DB.Collection(sink.Metastore), "_id", bson.D{}, 0)
	if err != nil {
		return nil, fmt.Errorf("list the buckets: %w", err)
	}
	former, err := sink.Values(ctx, s.ledger, "name", bson.D{deleted}, 0)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", ledgerName, err)
	}
	return slices.Compact(slices.Sorted(slices.Values(append(recorded, former...)))), nil
}

// IgnoreGone turns the results that would wait for an incarnation that has been
// deleted into ignored ones. They parallel the steps. The put of a locked version
// parks: it would have kept the bucket, had the delete not overtaken it.
func (s *Store) IgnoreGone(ctx context.Context, p *processor.Processor, steps []processor.Step, results []processor.Result) error {
	waiting := map[string][]int{}
	for i, step := range steps {
		if step.Incarnation() != "" && errors.Is(results[i].Err, processor.ErrNoBucket) {
			k := key(step.Address().Bucket, step.Incarnation())
			waiting[k] = append(waiting[k], i)
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	found, err := s.find(ctx, bson.D{{Key: "_id", Value: sink.In(slices.Collect(maps.Keys(waiting)))}, deleted})
	keys := slices.Collect(maps.Keys(s.pretendedGone))
	for _, former := range found {
		keys = append(keys, former.Key)
	}
	for _, k := range keys {
		for _, i := range waiting[k] {
			results[i] = processor.Result{Outcome: processor.Ignored, Reason: "its bucket has been deleted", Address: results[i].Address}
			if locked := p.CheckSentUnlocked(steps[i]); locked != nil {
				locked = fmt.Errorf(`its bucket was deleted before it arrived, though %w. Bring the bucket back with "rollback", and run "parked replay"`, locked)
				results[i].Outcome, results[i].Reason, results[i].Err = processor.Parked, locked.Error(), locked
			}
		}
	}
	return err
}
