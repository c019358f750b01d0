package main

import (
	"context"
	"errors"
	"fmt"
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
	topic, err := b.broker.topicOf(ctx, &backlog{name: stream.name, entries: stream.entries[:1]}, mode)
	if err := errors.Join(err, createBuckets(ctx, s.db, stream.buckets)); err != nil {
		return figure{}, err
	}
	config, err := b.configure(s, topic, setup{mode: mode})
	if err != nil {
		return figure{}, err
	}
	return b.timeArrivals(ctx, s, stream, config, []string{"run"}, func(i int) error {
		if i == 0 {
			return nil // it is in the topic already
		}
		return b.broker.produce(ctx, topic, mode, stream.entries[i:i+1])
	})
}

// timeArrivals runs the commands, sends each entry in turn, and times it until
// the sink's change stream shows it. The first shows that the commands have
// started, and is not timed.
func (b *bench) timeArrivals(ctx context.Context, s *server, stream *backlog, config string, commands []string, send func(i int) error) (figure, error) {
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
	for _, command := range commands {
		tasks.Go(func() error {
			if _, err := b.execute(tasksCtx, command, "--config", config); !errors.Is(err, context.Canceled) {
				return errors.Join(fmt.Errorf("%s stopped", command), err)
			}
			return nil
		})
	}
	tasks.Go(func() error {
		if err := send(0); err != nil {
			return err
		}
		select {
		case <-joined:
		case <-tasksCtx.Done():
			return nil
		}
		began := time.Now()
		for i := 1; i < len(sent); i++ {
			time.Sleep(time.Until(began.Add(time.Duration(i) * latencyInterval)))
			sent[i] = time.Now()
			if err := send(i); err != nil {
				return err
			}
		}
		return nil
	})
	tasks.Go(func() error {
		defer stop()
		for left := len(seen); left > 0 && events.Next(tasksCtx); {
			if i, ours := index[rawdoc.Text(events.Current.Lookup("documentKey", "_id"))]; ours && seen[i].IsZero() {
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
