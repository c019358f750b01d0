// Package batch applies a batch in one MongoDB transaction: its checkpoints,
// its documents, and the parked entries, history and feedback that go with them.
// Every command that changes a bucket does so through it.
package batch

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/store/sink"
	"mongo-processor/processor"
)

// Item is one step of a batch, and where it came from.
type Item struct {
	Step processor.Step
	// Record is the Kafka record behind the step. Without one, a step that is
	// parked is only reported: nothing is stored for it.
	Record *kgo.Record
	// Parked is the entry that the step tries again. It leaves the store if it applies.
	Parked *parked.Entry

	// suspect marks one of several steps of which MongoDB refused one.
	suspect bool
	// settles marks a step that finishes an earlier batch, and is no later entry.
	settles bool
}

// Settling returns the items that finish what a batch left unsettled.
func Settling(objects []sink.Object) []*Item {
	items := make([]*Item, len(objects))
	for i, o := range objects {
		items[i] = &Item{Step: processor.Settle(o.Bucket, o.Name), settles: true}
	}
	return items
}

// Retry returns the item that tries a parked entry again, with its own value or a corrected one.
func Retry(entry *parked.Entry, value []byte) *Item {
	return &Item{Step: processor.Read(value), Record: entry.Record(), Parked: entry}
}

// Batch is the work of one transaction.
type Batch struct {
	Items []*Item
	// Advances fence the batch and move its partitions on. A batch with any is a
	// worker's, and obeys the hold.
	Advances []sink.Advance
}

// Entries counts the items that a smaller batch could leave out. Those from
// Settling go into a worker's next batch whatever its size.
func (b Batch) Entries() (count int) {
	for _, item := range b.Items {
		if !item.settles {
			count++
		}
	}
	return count
}

// Applied is a committed batch.
type Applied struct {
	// Results parallel the items.
	Results []processor.Result
	// Unsettled must go into a further batch, by Settling. A worker's are on its first checkpoint too.
	Unsettled []sink.Object
}
