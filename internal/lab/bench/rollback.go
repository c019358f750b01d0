package main

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/store/history"
	"mongo-processor/mode"
)

// rollbackWorkloads undo a backlog of new objects, and the deletes of all its objects.
func (b *bench) rollbackWorkloads(fresh, spread, long func() *backlog) []workload {
	row := func(name, against string, objects func() *backlog, ofDeletes bool) workload {
		return workload{name, mode.NameDR, against, func(ctx context.Context, s *server) (figure, error) {
			if ofDeletes {
				return b.measureRollback(ctx, s, objects(), deletesOf(objects()))
			}
			return b.measureRollback(ctx, s, &backlog{buckets: objects().buckets}, objects())
		}}
	}
	return []workload{
		row("rollback of puts", "fresh", fresh, false),
		row("rollback of deletes", "fresh", fresh, true),
		row("rollback of puts, 1,000 buckets", "fresh", spread, false),
		row("rollback of deletes, 1,000 buckets", "fresh", spread, true),
		row("memory, long rollback", "rollback of puts", long, false),
	}
}

// deletesOf returns the backlog that empties the buckets again.
func deletesOf(objects *backlog) *backlog {
	deletes := &backlog{name: objects.name + "-deletes", buckets: objects.buckets}
	for _, e := range objects.entries {
		deletes.entries = append(deletes.entries, entry{Object: e.Object, isDelete: true})
	}
	return deletes
}

// measureRollback stores what before leaves, lets a worker apply damage, and times its rollback.
func (b *bench) measureRollback(ctx context.Context, s *server, before, damage *backlog) (figure, error) {
	if err := prefill(ctx, s, before, mode.NameDR); err != nil {
		return figure{}, err
	}
	how := setup{mode: mode.NameDR, workers: 1, settings: withHistory}
	if _, err := b.drain(ctx, s, damage, how); err != nil {
		return figure{}, err
	}
	config, err := b.configure(s, "unused", how)
	if err != nil {
		return figure{}, err
	}
	_, err = b.execute(ctx, "pause", "--config", config)
	if err := errors.Join(err, s.flush(ctx)); err != nil {
		return figure{}, err
	}
	var control struct {
		History struct{ Since time.Time }
	}
	var space struct {
		Size      float64 `bson:"size"`
		TotalSize float64 `bson:"totalSize"`
	}
	err = errors.Join(s.db.Collection("__processor_control").FindOne(ctx, bson.M{"history": bson.M{"$exists": true}}).Decode(&control),
		s.db.RunCommand(ctx, bson.D{{Key: "collStats", Value: "__processor_history"}}).Decode(&space))
	if err != nil {
		return figure{}, err
	}

	f, err := b.timeCommand(ctx, s, len(damage.entries), "rollback", "--all-buckets", "--to", history.Stamp(control.History.Since), "--apply", "--config", config)
	if err != nil {
		return figure{}, err
	}
	entries := float64(len(damage.entries))
	f.notes = []note{{"history: %.0f B an entry", space.Size / entries}, {"%.0f B on disk", space.TotalSize / entries}}
	return f, s.check(ctx, before)
}
