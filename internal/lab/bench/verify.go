package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/mode"
)

const sourceDatabase = "production"

// measureVerify times verify on a sink that matches its source, against cursors
// that read both and do nothing else: in MongoDB's own order, and in key order.
func (b *bench) measureVerify(ctx context.Context, s *server, backlog *backlog) (figure, error) {
	config, err := b.configure(s, "unused", setup{mode: mode.NameDR})
	if err := errors.Join(err, prefill(ctx, s, backlog, mode.NameDR), fillProduction(ctx, s, backlog, nil)); err != nil {
		return figure{}, err
	}
	unsorted, err := timeCursors(ctx, s, backlog.buckets, options.Find())
	if err != nil {
		return figure{}, err
	}
	sorted, err := timeCursors(ctx, s, backlog.buckets, options.Find().SetSort(bson.D{{Key: "_id", Value: 1}}))
	if err != nil {
		return figure{}, err
	}
	f, err := b.timeCommand(ctx, s, 2*len(backlog.entries), "verify", "--config", config, "--source", s.cluster.URI(sourceDatabase))
	f.notes = []note{
		{"%.2f of the time of unsorted cursors", float64(f.took) / float64(unsorted)},
		{"%.2f of cursors in key order", float64(f.took) / float64(sorted)},
	}
	return f, err
}

func timeCursors(ctx context.Context, s *server, buckets []string, how *options.FindOptionsBuilder) (time.Duration, error) {
	began, skip := time.Now(), func(string, bson.Raw) error { return nil }
	err := errors.Join(readAll(ctx, s.db.Client().Database(sourceDatabase), buckets, how, skip), readAll(ctx, s.db, buckets, how, skip))
	return time.Since(began), err
}

const verifiedBuckets = 200

// distantSources are verify and a first sync, each with the source near and far.
func (b *bench) distantSources() (rows []workload) {
	spread := sync.OnceValue(func() *backlog { return freshBacklog("verified", b.entries, verifiedBuckets, 0) })
	for _, name := range []string{"verify", "first sync"} {
		baseline := ""
		for _, roundTrip := range []time.Duration{0, far} {
			row := fmt.Sprintf("%s, %d buckets, %d ms", name, verifiedBuckets, roundTrip.Milliseconds())
			rows = append(rows, workload{row, mode.NameDR, baseline, func(ctx context.Context, s *server) (figure, error) {
				return b.measureDistantSource(ctx, s, spread(), roundTrip, name == "first sync")
			}})
			baseline = row
		}
	}
	return rows
}

// measureDistantSource times verify on a sink that matches, or a repair of one whose buckets are empty.
// It waits for no difference to age, since that would add the same seconds at every distance.
func (b *bench) measureDistantSource(ctx context.Context, s *server, backlog *backlog, roundTrip time.Duration, isFirstSync bool) (figure, error) {
	source, err := s.uriAt(sourceDatabase, roundTrip)
	if err != nil {
		return figure{}, err
	}
	config, err := b.configure(s, "unused", setup{mode: mode.NameDR})
	if err != nil {
		return figure{}, err
	}
	args := []string{"verify", "--config", config, "--source", source, "--settle", "0"}
	if isFirstSync {
		args, err = append(args, "--repair"), createBuckets(ctx, s.db, backlog.buckets)
	} else {
		err = prefill(ctx, s, backlog, mode.NameDR)
	}
	if err := errors.Join(err, fillProduction(ctx, s, backlog, nil)); err != nil {
		return figure{}, err
	}
	f, err := b.timeCommand(ctx, s, len(backlog.entries), args...)
	if err != nil {
		return figure{}, err
	}
	return f, s.check(ctx, backlog)
}
