// Package check tries Kafka and MongoDB with the settings of a worker. It writes nothing.
package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/config"
	"mongo-processor/internal/kafka"
	"mongo-processor/internal/kafka/position"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/terminal"
)

// Findings are lines for an operator.
type Findings struct {
	// Reached describes each end that answered.
	Reached []string
	// Warnings are about what works, but puts entries at risk.
	Warnings []string
}

// Connect tries both ends. Its error joins their faults, and the findings hold whatever did answer.
func Connect(ctx context.Context, cfg *config.Config) (Findings, error) {
	// Both at once, so that two silent hosts take no longer than one.
	var inKafka, inSink Findings
	var kafkaFault error
	var trying sync.WaitGroup
	trying.Go(func() { kafkaFault = inKafka.tryKafka(ctx, cfg) })
	sinkFault := inSink.trySink(ctx, cfg)
	trying.Wait()
	return Findings{
		Reached:  slices.Concat(inKafka.Reached, inSink.Reached),
		Warnings: slices.Concat(inKafka.Warnings, inSink.Warnings),
	}, errors.Join(kafkaFault, sinkFault)
}

func (f *Findings) tryKafka(ctx context.Context, cfg *config.Config) error {
	client, err := newClient(kafka.ConsumerOptions(cfg.Kafka))
	if err != nil {
		return err
	}
	defer client.Close()
	topic, err := kafka.Topic(ctx, client, cfg.Topic)
	if err != nil {
		return err
	}
	if _, err := position.ReadCommits(ctx, client, cfg.GroupID, cfg.Topic); err != nil {
		return err
	}
	f.Reached = append(f.Reached, fmt.Sprintf("Kafka is reachable: topic %q has %s", cfg.Topic, terminal.Plural(len(topic.Partitions), "partition", "partitions")))
	if retention, err := position.ReadRetention(ctx, client, cfg.Topic); err != nil {
		f.Warnings = append(f.Warnings, "it is not known whether the topic is compacted: "+err.Error())
	} else if retention.Compacted {
		f.Warnings = append(f.Warnings, position.CompactedWarning)
	}
	return tryProducer(ctx, cfg)
}

// tryProducer looks for the topics that run writes to, with the producer's own credentials.
func tryProducer(ctx context.Context, cfg *config.Config) error {
	client, err := newClient(kafka.ProducerOptions(cfg.Kafka))
	if err != nil {
		return err
	}
	defer client.Close()
	var faults []error
	for _, name := range []string{cfg.FeedbackTopic, cfg.MetricsTopic} {
		if name != "" {
			_, err := kafka.Topic(ctx, client, name)
			faults = append(faults, err)
		}
	}
	return errors.Join(faults...)
}

func newClient(options []kgo.Opt, err error) (*kgo.Client, error) {
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, fmt.Errorf("set up the Kafka client: %w", err)
	}
	return client, nil
}

func (f *Findings) trySink(ctx context.Context, cfg *config.Config) error {
	s, err := sink.Connect(ctx, cfg.MongoDB, cfg.Account)
	if err != nil {
		return err
	}
	defer s.Close()
	if s.Standalone {
		f.Warnings = append(f.Warnings, sink.StandaloneWarning)
	}
	buckets, err := s.DB.Collection(sink.Metastore).EstimatedDocumentCount(ctx)
	if err != nil {
		return fmt.Errorf("count the bucket records: %s", sink.Cause(err))
	}
	f.Reached = append(f.Reached, fmt.Sprintf("MongoDB is reachable: database %q has %s", cfg.MongoDB.Database, terminal.Plural(buckets, "bucket record", "bucket records")))
	return nil
}
