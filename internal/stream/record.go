// Package stream says where an entry came from, for code that knows no Kafka client.
package stream

import "time"

// Record is one consumed Kafka record.
type Record struct {
	Topic      string
	Partition  int32
	Offset     int64
	Time       time.Time
	Key, Value []byte
	// BatchIDs are those that its sender wants echoed in the answer.
	BatchIDs []string
}
