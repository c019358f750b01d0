package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"golang.org/x/sync/errgroup"

	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/store/sink"
)

// This file measures a worker under the conditions of a real site: far from
// MongoDB, and beside another service that writes the same documents.

const (
	distantBuckets = 500
	far, near      = 20 * time.Millisecond, 2 * time.Millisecond

	sharedMasters   = 8000
	serviceInterval = time.Second / 200
)

// replication makes a bucket send every object to another site.
var replication = bson.E{Key: "replicationConfiguration", Value: bson.M{
	"role":        "arn:aws:iam::111111111111:role/source,arn:aws:iam::222222222222:role/destination",
	"destination": "arn:aws:s3:::copy",
	"rules":       []bson.M{{"enabled": true, "prefix": "", "storageClass": sample.Ingested}},
}}

func (b *bench) measureDistant(ctx context.Context, s *server, backlog *backlog, mode string, roundTrip time.Duration) (figure, error) {
	uri, err := s.uriAt(sinkDatabase, roundTrip)
	if err != nil {
		return figure{}, err
	}
	return b.measureDrain(ctx, s, backlog, setup{mode: mode, workers: 1, uri: uri})
}

// overwrites are objects that the sink holds at the start, and a backlog of new versions of them.
type overwrites struct{ stored, backlog *backlog }

func newOverwrites(entries int) overwrites {
	stored := freshBacklog("stored", sharedMasters, fewBuckets, 0)
	b, random := newBacklog("overwrites", fewBuckets)
	b.live = slices.Clone(stored.live)
	for i := range entries {
		at := random.IntN(sharedMasters)
		o := b.live[at][0]
		o.Version = sharedMasters + 1 + i
		b.entries, b.live[at] = append(b.entries, entry{Object: o}), append(slices.Clip(b.live[at]), o)
	}
	return overwrites{stored, b}
}

// measureOverwrites drains the backlog from nearby. If shared, a service just as
// near updates the same masters meanwhile, and its delays are noted.
func (b *bench) measureOverwrites(ctx context.Context, s *server, o overwrites, mode string, shared bool) (figure, error) {
	uri, err := s.uriAt(sinkDatabase, near)
	if err := errors.Join(err, prefill(ctx, s, o.stored, mode)); err != nil {
		return figure{}, err
	}
	how := setup{mode: mode, workers: 1, uri: uri}
	if !shared {
		return b.drain(ctx, s, o.backlog, how)
	}
	client, err := mongo.Connect(options.Client().ApplyURI(uri).SetWriteConcern(writeconcern.Majority()))
	if err != nil {
		return figure{}, err
	}
	defer client.Disconnect(ctx) //nolint:errcheck // the server is about to go
	var delays []time.Duration
	how.beside = func(done <-chan struct{}) (err error) {
		delays, err = updateMasters(ctx, client.Database(sinkDatabase), o.stored.entries, done)
		return err
	}
	f, err := b.drain(ctx, s, o.backlog, how)
	if err != nil {
		return figure{}, err
	}
	f.notes = []note{percentile("the service's p50", delays, 50), percentile("p99", delays, 99), percentile("longest", delays, 100)}
	return f, nil
}

// updateMasters changes one master after another at a steady rate until done, and
// returns how long each took. Like a service's requests, they do not wait for each other.
func updateMasters(ctx context.Context, db *mongo.Database, objects []entry, done <-chan struct{}) ([]time.Duration, error) {
	var (
		updates errgroup.Group
		mu      sync.Mutex
		delays  []time.Duration
	)
	random, began := rand.New(rand.NewPCG(3, 4)), time.Now()
	for n := 1; ; n++ {
		o := objects[random.IntN(len(objects))]
		updates.Go(func() error {
			asked := time.Now()
			result, err := db.Collection(o.Bucket).UpdateOne(ctx, sink.ByID(o.MasterID()), bson.M{"$set": bson.M{"value.x-amz-meta-visit": fmt.Sprint(n)}})
			if err == nil && result.ModifiedCount != 1 {
				err = fmt.Errorf("the service found no master of %q", o.Name)
			}
			mu.Lock()
			defer mu.Unlock()
			delays = append(delays, time.Since(asked))
			return err
		})
		select {
		case <-time.After(time.Until(began.Add(time.Duration(n) * serviceInterval))):
		case <-done:
			err := updates.Wait()
			return delays, err
		}
	}
}
