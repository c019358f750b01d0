package conformance

import (
	"context"

	"mongo-processor/internal/store/memory"
)

// Memory is a Sink that needs no server. The zero value is ready.
type Memory struct{ memory.Sink }

// Reset implements Sink.
func (m *Memory) Reset(_ context.Context, c *Case) error {
	m.Sink = memory.Sink{}
	for _, record := range c.Buckets {
		m.PutBucket(record)
	}
	for bucket, documents := range c.Stored {
		for _, document := range documents {
			m.Put(bucket, document.ID, document.Value)
		}
	}
	return nil
}

// Contents implements Sink.
func (m *Memory) Contents(context.Context) (Contents, error) {
	contents := Contents{}
	for _, bucket := range m.Collections() {
		for _, document := range m.Documents(bucket) {
			contents[bucket] = append(contents[bucket], whole(document))
		}
	}
	return contents, nil
}
