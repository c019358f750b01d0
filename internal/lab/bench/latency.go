package main

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"

	"mongo-processor/internal/rawdoc"
)

const (
	latencyEntries  = 1000
	latencyInterval = 10 * time.Millisecond
)

// measureLatency produces 100 entries a second, and times each until a change stream shows it.
func (b *bench) measureLatency(ctx context.Context, s *server, mode string) (figure, error) {
	stream := freshBacklog(b.broker.uniqueName("latency"), latencyEntries+1, fewBuckets, 0)
	// The first entry shows that the worker has joined, and is not timed.
	topic, err := b.broker.topicOf(ctx, &backlog{name: stream.name, entries: stream.entries[:1]}, mode)
	if err := errors.Join(err, createBuckets(ctx, s.db, stream.buckets)); err != nil {
		return figure{}, err
	}
	config, err := b.configure(s, topic, setup{mode: mode})
	if err != nil {
		return figure{}, err
	}
	events, err := s.db.Watch(ctx, mongo.Pipeline{})
	if err != nil {
		return figure{}, err
	}
	defer events.Close(ctx) //nolint:errcheck // the server is about to go

	index := map[string]int{}
	for i, e := range stream.entries {
		index[e.ID()] = i
	}
	sent, seen := make([]time.Time, len(index)), make([]time.Time, len(index))
	joined := make(chan struct{})
	working, stop := context.WithCancel(ctx)
	defer stop()
	tasks, tasksCtx := errgroup.WithContext(working)
	tasks.Go(func() error {
		if _, err := b.execute(tasksCtx, "run", "--config", config); !errors.Is(err, context.Canceled) {
			return errors.Join(errors.New("the worker stopped"), err)
		}
		return nil
	})
	tasks.Go(func() error {
		select {
		case <-joined:
		case <-tasksCtx.Done():
			return nil
		}
		began := time.Now()
		for i := 1; i < len(sent); i++ {
			time.Sleep(time.Until(began.Add(time.Duration(i) * latencyInterval)))
			sent[i] = time.Now()
			if err := b.broker.produce(ctx, topic, mode, stream.entries[i:i+1]); err != nil {
				return err
			}
		}
		return nil
	})
	tasks.Go(func() error {
		defer stop()
		for left := len(seen); left > 0 && events.Next(tasksCtx); {
			if i, ours := index[rawdoc.Text(events.Current.Lookup("documentKey", "_id"))]; ours {
				if seen[i], left = time.Now(), left-1; i == 0 {
					close(joined)
				}
			}
		}
		return events.Err()
	})
	if err := tasks.Wait(); err != nil {
		return figure{}, err
	}

	delays := make([]time.Duration, latencyEntries)
	for i := range delays {
		delays[i] = seen[i+1].Sub(sent[i+1])
	}
	return figure{notes: []note{percentile("p50", delays, 50), percentile("p99", delays, 99)}}, s.check(ctx, stream)
}
