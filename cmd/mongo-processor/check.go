package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/internal/kafka"
	"mongo-processor/internal/kafka/position"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/terminal"
)

func init() { commands = append(commands, newCheckCommand) }

func newCheckCommand(a *app) *cobra.Command {
	var connect bool
	command := &cobra.Command{
		Use:   "check",
		Short: "Validate the configuration and print it as resolved, without secrets",
		Example: `  mongo-processor check --config config.yaml
  mongo-processor check --config config.yaml --connect`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return a.check(command.Context(), connect) },
	}
	command.Flags().BoolVar(&connect, "connect", false, "also try Kafka and MongoDB, writing nothing")
	return command
}

func (a *app) check(ctx context.Context, connect bool) error {
	cfg, err := a.load(config.NeedAll)
	if err != nil {
		return err
	}
	if err := checkKafkaFiles(cfg); err != nil {
		return err
	}
	if err := cfg.Describe(a.stdout); err != nil {
		return err
	}
	for _, warning := range cfg.Warnings {
		a.warnf("%s", warning)
	}
	if !connect {
		return nil
	}
	// Both at once, so that two silent hosts take no longer than one.
	var kafkaReport string
	kafkaFault := make(chan error)
	go func() {
		var err error
		kafkaReport, err = tryKafka(ctx, cfg)
		kafkaFault <- err
	}()
	sinkReport, sinkFault := a.trySink(ctx, cfg)
	err = errors.Join(<-kafkaFault, sinkFault)
	for _, report := range []string{kafkaReport, sinkReport} {
		if report != "" {
			fmt.Fprintln(a.stdout, "# "+terminal.Message(report))
		}
	}
	return err
}

func tryKafka(ctx context.Context, cfg *config.Config) (string, error) {
	client, err := connectKafka(cfg)
	if err != nil {
		return "", err
	}
	defer client.Close()
	topic, err := kafka.Topic(ctx, client, cfg.Topic)
	if err != nil {
		return "", err
	}
	if _, err := position.ReadCommits(ctx, client, cfg.GroupID, cfg.Topic); err != nil {
		return "", err
	}
	report := fmt.Sprintf("Kafka is reachable: topic %q has %s", cfg.Topic, terminal.Plural(len(topic.Partitions), "partition", "partitions"))
	return report, tryProducer(ctx, cfg)
}

// tryProducer looks for the topics that run writes to, with the producer's own credentials.
func tryProducer(ctx context.Context, cfg *config.Config) error {
	asProducer := *cfg
	asProducer.Kafka.Consumer = cfg.Kafka.Producer
	client, err := connectKafka(&asProducer)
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

func (a *app) trySink(ctx context.Context, cfg *config.Config) (string, error) {
	s, err := connectSink(ctx, cfg)
	if err != nil {
		return "", err
	}
	defer s.Close()
	if s.Standalone {
		a.warnf("%s", sink.StandaloneWarning)
	}
	buckets, err := s.DB.Collection(sink.Metastore).EstimatedDocumentCount(ctx)
	if err != nil {
		return "", fmt.Errorf("count the bucket records: %s", sink.Cause(err))
	}
	return fmt.Sprintf("MongoDB is reachable: database %q has %s", cfg.MongoDB.Database, terminal.Plural(buckets, "bucket record", "bucket records")), nil
}
