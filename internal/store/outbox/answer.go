// Package outbox keeps the answer to each consumed record. Answers are
// written in the batch's own transaction, and stay until a relay has sent them.
package outbox

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/stream"
	"mongo-processor/object"
)

const (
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

// Answer is one document of the outbox.
type Answer struct {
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
	all []*Answer
	// open is the ack that is being filled, and idBytes the size of its batch ids.
	open    *Answer
	idBytes int
}

func (a *Answers) start(status string, record *stream.Record) *Answer {
	started := &Answer{ID: bson.NewObjectID(), Format: sink.Format, Topic: record.Topic, Status: status, BatchIDs: []string{}}
	a.all = append(a.all, started)
	return started
}

// Ack answers a record that is done with.
func (a *Answers) Ack(record *stream.Record) {
	if a.open == nil || a.open.Topic != record.Topic || len(a.open.Offsets) == offsetsPerAck || a.idBytes > idBytesPerAck {
		a.open, a.idBytes = a.start(ack, record), 0
	}
	a.idBytes += a.open.add(record)
}

// Nack answers a record that was parked.
func (a *Answers) Nack(record *stream.Record, cause string) {
	n := a.start(nack, record)
	n.add(record)
	n.Error, n.Value, n.Length = cause, record.Value[:min(len(record.Value), object.MaxEntrySize)], len(record.Value)
}

// add returns how many bytes of batch ids it added.
func (a *Answer) add(record *stream.Record) (idBytes int) {
	added := offset{Partition: record.Partition, Offset: record.Offset}
	for _, id := range record.BatchIDs {
		i := slices.Index(a.BatchIDs, id)
		if i < 0 {
			i, a.BatchIDs, idBytes = len(a.BatchIDs), append(a.BatchIDs, id), idBytes+len(id)
		}
		added.BatchIDs = append(added.BatchIDs, i)
	}
	a.Offsets = append(a.Offsets, added)
	return idBytes
}

// Halves splits an ack of several offsets. Both parts keep its id.
func (a *Answer) Halves() (first, second *Answer) {
	middle := len(a.Offsets) / 2
	return a.part(a.Offsets[:middle]), a.part(a.Offsets[middle:])
}

func (a *Answer) part(offsets []offset) *Answer {
	part := &Answer{ID: a.ID, Status: a.Status, BatchIDs: []string{}}
	for _, o := range offsets {
		ids := make([]string, len(o.BatchIDs))
		for i, index := range o.BatchIDs {
			ids[i] = a.BatchIDs[index]
		}
		part.add(&stream.Record{Partition: o.Partition, Offset: o.Offset, BatchIDs: ids})
	}
	return part
}
