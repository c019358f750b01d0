package worker

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/internal/stream"
)

const (
	batchIDHeader = "x-batch-id"
	// maxBatchID and maxBatchIDs bound what one record's headers can put in an answer.
	maxBatchID  = 1 << 10
	maxBatchIDs = 16
)

// originOf returns what storage needs of a fetched record.
func originOf(r *kgo.Record) *stream.Record {
	origin := &stream.Record{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Time: r.Timestamp, Key: r.Key, Value: r.Value}
	for _, header := range r.Headers {
		if header.Key == batchIDHeader && len(origin.BatchIDs) < maxBatchIDs {
			id := header.Value[:min(len(header.Value), maxBatchID)]
			origin.BatchIDs = append(origin.BatchIDs, strings.ToValidUTF8(string(id), "\uFFFD"))
		}
	}
	return origin
}
