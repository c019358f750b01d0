package demo

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/store/memory"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/stream"
	"mongo-processor/mode"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// memorySite runs the same pipeline on the same topic, for a machine without MongoDB.
type memorySite struct {
	consumer *kgo.Client
	pipeline processor.Processor
	sink     memory.Sink
	entries  []*parked.Entry
}

func (d *demo) newMemorySite(modeName string) (*memorySite, error) {
	record, err := bson.Marshal(sample.Bucket(bucket, object.V1))
	if err != nil {
		return nil, fmt.Errorf("make the bucket record: %w", err)
	}
	s := &memorySite{}
	s.sink.PutBucket(record)
	if s.pipeline.Mode, err = mode.ByName(modeName, sample.Locations()); err != nil {
		return nil, err
	}
	if s.consumer, err = kgo.NewClient(kgo.SeedBrokers(d.brokers...), kgo.ConsumeTopics(topic)); err != nil {
		return nil, fmt.Errorf("set up the consumer: %w", err)
	}
	d.undo = append(d.undo, func() error { s.consumer.Close(); return nil })
	return s, nil
}

// catchUp takes one fetch, since the story sends one entry at a time.
func (s *memorySite) catchUp(ctx context.Context) error {
	var records []*kgo.Record
	for len(records) == 0 {
		fetches := s.consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("consume the topic: %w", err)
		}
		records = fetches.Records()
	}
	for _, record := range records {
		results, err := s.sink.Apply(ctx, &s.pipeline, []processor.Step{s.pipeline.Read(record.Value)})
		if err != nil {
			return err
		}
		if results[0].Outcome == processor.Parked {
			s.entries = append(s.entries, parked.New(&stream.Record{Topic: record.Topic, Partition: record.Partition, Offset: record.Offset, Time: record.Timestamp, Value: record.Value}, results[0], record.Offset))
		}
	}
	return nil
}

func (s *memorySite) documents(context.Context) ([]processor.Document, error) {
	return s.sink.Documents(bucket), nil
}

func (s *memorySite) parked(context.Context) ([]*parked.Entry, error) { return s.entries, nil }

func (s *memorySite) put(_ context.Context, document processor.Document) error {
	s.sink.Put(bucket, document.ID, document.Value)
	return nil
}
