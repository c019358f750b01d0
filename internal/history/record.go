// Package history records each change to an object in the transaction that
// makes it, with the earlier document, so that a bucket can be rolled back.
package history

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/sink"
	"mongo-processor/processor"
)

// pageBytes is where a page is closed. One change may take it further, up to MongoDB's limit.
const pageBytes = 512 << 10

// page is one document of the history: some of one batch's changes to one
// bucket. A document for each change would double a batch's inserts.
type page struct {
	Format int       `bson:"format"`
	Bucket string    `bson:"bucket"`
	Time   time.Time `bson:"time"`
	// ClusterTime, then a change's Step, order the changes to one object,
	// whatever the writers' clocks say.
	ClusterTime bson.Timestamp `bson:"clusterTime"`
	// Origin is the command that made the changes.
	Origin string `bson:"origin"`
	// Names are those of the changes, for the index.
	Names   []string `bson:"names"`
	Changes []change `bson:"changes"`

	size int
}

// change is what one entry did to one document.
type change struct {
	// Step is the entry's place in its batch; its changes share it.
	Step      int               `bson:"step"`
	Name      string            `bson:"name"`
	VersionID string            `bson:"versionId"`
	Outcome   processor.Outcome `bson:"outcome"`
	Record    *source           `bson:"record,omitempty"`
	// Before is absent if the document was created.
	Before  bson.Raw `bson:"before,omitempty"`
	Removed bool     `bson:"removed,omitempty"`
	// Fields are those that a replacement changed.
	Fields []string `bson:"fields,omitempty"`
}

// source is the Kafka record behind a change.
type source struct {
	Topic     string    `bson:"topic"`
	Partition int32     `bson:"partition"`
	Offset    int64     `bson:"offset"`
	Time      time.Time `bson:"time"`
}

// Record stores the changes of a batch, in the transaction of ctx, which must
// have read them. records parallels results, with nil where Kafka played no part.
func (s *Store) Record(ctx context.Context, origin string, results []processor.Result, records []*kgo.Record) error {
	header := page{Format: sink.Format, Time: time.Now(), ClusterTime: sink.ClusterTime(ctx), Origin: origin}
	var pages []*page
	open := map[string]*page{}
	for step, result := range results {
		for _, c := range netChanges(step, result, records[step]) {
			p, size := open[result.Bucket.Name], len(c.Before)+2*len(c.Name)+len(c.VersionID)+len(c.Fields)*32+200
			if p == nil || p.size+size > pageBytes {
				p = new(header)
				p.Bucket = result.Bucket.Name
				open[p.Bucket], pages = p, append(pages, p)
			}
			if len(p.Names) == 0 || p.Names[len(p.Names)-1] != c.Name {
				p.Names = append(p.Names, c.Name)
			}
			p.Changes, p.size = append(p.Changes, c), p.size+size
		}
	}
	if len(pages) == 0 {
		return nil
	}
	if _, err := s.collection.InsertMany(ctx, pages); err != nil {
		return fmt.Errorf("record the history: %w", err)
	}
	return nil
}

// netChanges returns one change for each document that a step left different.
func netChanges(step int, result processor.Result, record *kgo.Record) []change {
	var net []processor.Change
	for _, c := range result.Changes {
		if at := slices.IndexFunc(net, func(earlier processor.Change) bool { return earlier.ID == c.ID }); at >= 0 {
			net[at].After = c.After
		} else {
			net = append(net, c)
		}
	}
	var from *source
	if record != nil && len(net) > 0 {
		from = &source{record.Topic, record.Partition, record.Offset, record.Timestamp}
	}
	changes := make([]change, 0, len(net))
	for _, c := range net {
		recorded := change{Step: step, Name: result.Address.Name, VersionID: c.VersionID, Outcome: result.Outcome, Record: from, Removed: c.After == nil}
		if c.Before != nil {
			recorded.Before = c.Before.BSON()
			if c.After != nil {
				recorded.Fields = rawdoc.ChangedFields(c.Before.BSON(), c.After.BSON())
			}
		}
		if (c.Before == nil) != (c.After == nil) || len(recorded.Fields) > 0 {
			changes = append(changes, recorded)
		}
	}
	return changes
}
