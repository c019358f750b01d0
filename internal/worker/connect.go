package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"mongo-processor/internal/kafka"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/outbox"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/worker/position"
	"mongo-processor/internal/worker/relay"
	"mongo-processor/internal/worker/sitemetrics"
)

const (
	// lanes is how many transactions may be in flight. With two, MongoDB works
	// on one batch while the other is being prepared or made durable.
	lanes = 2
	// setUpWithin allows for building an index on a long history.
	setUpWithin = 5 * time.Minute
)

// connect waits for both ends. It fails only for what waiting will not mend.
// The Kafka clients live until clients ends, and onKafka is called once Kafka has answered.
func (w *Worker) connect(ctx, clients context.Context, onKafka func()) error {
	w.metrics.ObserveBreakerErrors(w.breaker.Errors)
	options, err := kafka.ConsumerOptions(w.cfg.Kafka)
	if err != nil {
		return err
	}
	if w.admin, err = kgo.NewClient(append(options, kgo.WithContext(clients))...); err != nil {
		return fmt.Errorf("set up the Kafka client: %w", err)
	}
	both, bothCtx := errgroup.WithContext(ctx)
	both.Go(func() error {
		err := w.persist(bothCtx, w.kafkaHealth, isKafkaRefusal, func(ctx context.Context) (err error) {
			w.initial, err = position.ReadTopic(ctx, w.admin, w.cfg.Topic)
			return err
		})
		if err == nil {
			w.readRetention(bothCtx) // here, so that even the shortest run warns
			onKafka()
		}
		return err
	})
	both.Go(func() error {
		return w.persist(bothCtx, w.readHealth, sink.IsRefusal, func(ctx context.Context) (err error) {
			w.sink, err = sink.Connect(ctx, w.cfg.MongoDB, w.cfg.Account)
			return err
		})
	})
	if err := both.Wait(); err != nil {
		return err
	}
	if err := w.persist(ctx, w.readHealth, sink.IsRefusal, w.chooseOptions); err != nil {
		return err
	}
	if err := w.setUp(ctx, sink.IsRefusal); err != nil {
		return err
	}
	count := lanes
	if w.sink.Standalone {
		w.log.Warn(sink.StandaloneWarning)
		count = 1
	}
	for range count {
		writer, err := batch.NewWriter(w.sink, w.batchOptions)
		if err != nil {
			return err
		}
		w.writers = append(w.writers, writer)
	}
	return w.connectProducer(clients)
}

func isKafkaRefusal(err error) bool {
	return errors.Is(err, kafka.ErrNoTopic) || errors.Is(err, kafka.ErrRefused)
}

func (w *Worker) setUp(ctx context.Context, isFinal func(error) bool) error {
	err := w.persist(ctx, w.writeHealth, isFinal, func(ctx context.Context) error {
		return sink.Within(ctx, setUpWithin, func(ctx context.Context) error { return batch.SetUp(ctx, w.sink, w.batchOptions) })
	})
	if err != nil {
		return fmt.Errorf("cannot set up the sink on MongoDB at %s: %w", w.cfg.MongoDB, err)
	}
	return nil
}

func (w *Worker) connectProducer(clients context.Context) error {
	if w.cfg.FeedbackTopic == "" && w.cfg.MetricsTopic == "" {
		return nil
	}
	options, err := kafka.ProducerOptions(w.cfg.Kafka)
	if err != nil {
		return err
	}
	producer, err := kgo.NewClient(append(options, kgo.WithContext(clients))...)
	if err != nil {
		return fmt.Errorf("set up the Kafka producer: %w", err)
	}
	// Closing is what fails the records that are still in flight.
	context.AfterFunc(clients, producer.Close)
	if w.cfg.FeedbackTopic != "" {
		w.relay = relay.New(outbox.New(w.sink), producer, w.cfg.Topic, w.cfg.FeedbackTopic, int(w.cfg.Kafka.MaxRequestSize), w.log)
	}
	if w.cfg.MetricsTopic != "" {
		w.sites = sitemetrics.New(producer, w.cfg.MetricsTopic, w.log)
	}
	return nil
}

func (w *Worker) disconnect(abandon func()) {
	abandon()
	if w.admin != nil {
		w.admin.Close()
	}
	var closing sync.WaitGroup
	for _, writer := range w.writers {
		closing.Go(writer.Close)
	}
	closing.Wait()
	if w.sink != nil {
		w.sink.Close()
	}
}
