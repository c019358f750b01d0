// Package feedback answers each consumed record on a Kafka topic. Answers are
// written to an outbox in the batch's own transaction, and relayed from there.
package feedback

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/store/sink"
	"mongo-processor/object"
)

const (
	batchIDHeader = "x-batch-id"
	// maxBatchID and maxBatchIDs bound what one record's headers can put in an answer.
	maxBatchID  = 1 << 10
	maxBatchIDs = 16
	// An ack holds at most so many offsets, and ends once it holds so many bytes
	// of batch ids, to stay well within a broker's usual limit on a record.
	offsetsPerAck = 1000
	idBytesPerAck = 64 << 10
)

// The statuses of an answer.
const (
	ack  = "ack"
	nack = "nack"
)

// answer is one document of the outbox.
type answer struct {
	ID     bson.ObjectID `bson:"_id"`
	Format int           `bson:"format"`
	// Topic is the one that was consumed.
	Topic    string   `bson:"topic"`
	Status   string   `bson:"status"`
	Offsets  []offset `bson:"offsets"`
	BatchIDs []string `bson:"batchIds"`

	// Error, Value and Length are a nack's. Value is cut if Length is greater.
	Error  string `bson:"error,omitempty"`
	Value  []byte `bson:"value,omitempty"`
	Length int    `bson:"length,omitempty"`
}

type offset struct {
	Partition int32 `bson:"partition" json:"partition"`
	Offset    int64 `bson:"offset" json:"offset"`
	// BatchIDs index the answer's, so that a part of an ack echoes only its own.
	BatchIDs []int `bson:"batchIds,omitempty" json:"-"`
}

// Answers collects the answers of one batch. The zero value is empty.
type Answers struct {
	all []*answer
	// open is the ack that is being filled, and idBytes the size of its batch ids.
	open    *answer
	idBytes int
}

func (a *Answers) start(status string, record *kgo.Record) *answer {
	started := &answer{ID: bson.NewObjectID(), Format: sink.Format, Topic: record.Topic, Status: status, BatchIDs: []string{}}
	a.all = append(a.all, started)
	return started
}

// Ack answers a record that is done with.
func (a *Answers) Ack(record *kgo.Record) {
	if a.open == nil || a.open.Topic != record.Topic || len(a.open.Offsets) == offsetsPerAck || a.idBytes > idBytesPerAck {
		a.open, a.idBytes = a.start(ack, record), 0
	}
	a.idBytes += a.open.add(record)
}

// Nack answers a record that was parked.
func (a *Answers) Nack(record *kgo.Record, cause string) {
	n := a.start(nack, record)
	n.add(record)
	n.Error, n.Value, n.Length = cause, record.Value[:min(len(record.Value), object.MaxEntrySize)], len(record.Value)
}

// add returns how many bytes of batch ids it added.
func (a *answer) add(record *kgo.Record) (idBytes int) {
	added := offset{Partition: record.Partition, Offset: record.Offset}
	for _, id := range BatchIDs(record) {
		i := slices.Index(a.BatchIDs, id)
		if i < 0 {
			i, a.BatchIDs, idBytes = len(a.BatchIDs), append(a.BatchIDs, id), idBytes+len(id)
		}
		added.BatchIDs = append(added.BatchIDs, i)
	}
	a.Offsets = append(a.Offsets, added)
	return idBytes
}

// halves splits an ack of several offsets. Both parts keep its id.
func (a *answer) halves() (first, second *answer) {
	middle := len(a.Offsets) / 2
	return a.part(a.Offsets[:middle]), a.part(a.Offsets[middle:])
}

func (a *answer) part(offsets []offset) *answer {
	part := &answer{ID: a.ID, Status: a.Status, BatchIDs: []string{}}
	for _, o := range offsets {
		ids := make([]string, len(o.BatchIDs))
		for i, index := range o.BatchIDs {
			ids[i] = a.BatchIDs[index]
		}
		part.add(&kgo.Record{Partition: o.Partition, Offset: o.Offset, Headers: Headers(ids)})
	}
	return part
}

// BatchIDs returns the ids that a record's answer must echo.
func BatchIDs(record *kgo.Record) []string {
	var ids []string
	for _, header := range record.Headers {
		if header.Key == batchIDHeader && len(ids) < maxBatchIDs {
			ids = append(ids, strings.ToValidUTF8(string(header.Value[:min(len(header.Value), maxBatchID)]), "\uFFFD"))
		}
	}
	return ids
}

// Headers undoes BatchIDs.
func Headers(batchIDs []string) []kgo.RecordHeader {
	var headers []kgo.RecordHeader
	for _, id := range batchIDs {
		headers = append(headers, kgo.RecordHeader{Key: batchIDHeader, Value: []byte(id)})
	}
	return headers
}
