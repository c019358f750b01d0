package capture

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/internal/wire"
)

// BatchBytes closes a transaction. It is enough to hide a commit's cost.
const BatchBytes = 3 << 20

// batch is one Kafka transaction: entries, and the position after them.
type batch struct {
	records []*kgo.Record
	bytes   int
	counts  map[wire.Type]int
	// unsent are for the log, once they are committed.
	unsent []wire.Entry

	position position
	// buckets holds those that have changed, with nil for one that is gone.
	buckets map[string]*bucket
	// uncopied is the number of buckets that wait for their copy.
	uncopied  int
	heartbeat bool
}

func newBatch() *batch { return &batch{counts: map[wire.Type]int{}, buckets: map[string]*bucket{}} }

func (b *batch) full() bool { return b.bytes >= BatchBytes }

// worthCommitting is false while only the position has moved: that can wait for a heartbeat.
func (b *batch) worthCommitting() bool {
	return len(b.records) > 0 || len(b.buckets) > 0 || b.heartbeat
}

func (b *batch) add(records ...encoded) {
	for _, r := range records {
		b.records = append(b.records, r.record)
		b.bytes += len(r.record.Value)
		b.counts[r.kind]++
		if r.unsent != nil {
			b.unsent = append(b.unsent, *r.unsent)
		}
	}
}

// encoded is an entry as a Kafka record.
type encoded struct {
	record *kgo.Record
	kind   wire.Type
	unsent *wire.Entry
}

// encoder makes the records of one topic. It is not safe for concurrent use.
type encoder struct {
	topic string
	// partitions is how many of the topic's partitions carry entries.
	partitions  int
	partitioner kgo.TopicPartitioner
	limit       sizeLimit
	scratch     []byte
}

func newEncoder(topic string, partitions int, limit sizeLimit) *encoder {
	return &encoder{topic: topic, partitions: partitions, limit: limit, partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(topic)}
}

// encode never fails: what cannot be sent becomes a notice that can.
func (e *encoder) encode(entry wire.Entry) encoded {
	record, err := e.record(&entry)
	if err != nil && entry.Type != wire.Unsent {
		entry = unsent(entry, err.Error())
		record, err = e.record(&entry)
	}
	if err != nil {
		// The smallest topic that capture accepts has room for this.
		entry = unsent(wire.Entry{Bucket: entry.Bucket}, fmt.Sprintf("%.200s", fmt.Sprintf("%+.40q: %s", entry.Key, entry.Reason)))
		record, _ = e.record(&entry)
	}
	result := encoded{record: record, kind: entry.Type}
	if entry.Type == wire.Unsent {
		result.unsent = new(entry)
	}
	return result
}

// record returns the record even if it is too large.
func (e *encoder) record(entry *wire.Entry) (_ *kgo.Record, err error) {
	e.scratch = entry.AppendKafkaKey(e.scratch[:0])
	keySize := len(e.scratch)
	e.scratch, err = entry.Append(e.scratch)
	both := slices.Clone(e.scratch)
	record := &kgo.Record{Topic: e.topic, Key: both[:keySize], Value: both[keySize:]}
	record.Partition = int32(e.partitioner.Partition(record, e.partitions))
	if size := len(both) + recordOverhead; err == nil && size > e.limit.bytes {
		err = fmt.Errorf("its record takes %d bytes, and %s is %d; verify --repair fetches it", size, e.limit.name, e.limit.bytes)
	}
	return record, err
}
