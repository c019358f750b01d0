package capture

import (
	"context"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/wire"
)

// heartbeatEvery is the longest gap between heartbeats. One also goes whenever its time moves.
const heartbeatEvery = 1500 * time.Millisecond

// follower turns the stream and the first copy into batches. One goroutine does
// both, which is what makes the copy safe: a piece is read after the events that
// are sent before it, and no event is sent between its reading and its sending.
type follower struct {
	source   *source
	encoder  *encoder
	position position
	buckets  *catalog

	pending     *batch
	heartbeatAt time.Time
}

// always is a case of a select that is always ready.
var always = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// run fills one batch while the last is being committed, so a quiet stream waits
// for nothing and a busy one gets large transactions.
func (f *follower) run(ctx context.Context, pages <-chan page, commits chan<- *batch) error {
	for {
		f.notePosition()
		commit, nextPage, copyNow := commits, pages, always
		if !f.pending.worthCommitting() {
			commit = nil
		}
		if f.pending.full() {
			nextPage = nil
		}
		if f.pending.full() || f.buckets.nextToCopy() == nil {
			copyNow = nil
		}

		var err error
		select {
		case commit <- f.pending:
			f.pending = newBatch()
		case p := <-nextPage:
			if err = f.follow(ctx, p); isStop(err) {
				// What came before the loss is sound, and may be the last that can be saved.
				f.notePosition()
				select {
				case commits <- f.pending:
				case <-ctx.Done():
				}
			}
		case <-copyNow:
			err = f.copyPiece(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// notePosition gives the pending batch the position that its entries lead to.
func (f *follower) notePosition() {
	p := &f.position
	if p.At.T > max(p.UpTo, p.NotUpTo) && f.buckets.settled() {
		p.UpTo, f.heartbeatAt = p.At.T, time.Time{}
	}
	if time.Since(f.heartbeatAt) >= heartbeatEvery {
		f.pending.heartbeat, f.heartbeatAt = true, time.Now()
	}
	f.pending.position, f.pending.uncopied = *p, len(f.buckets.toCopy)
	for name := range f.buckets.changed {
		f.pending.buckets[name] = nil
		if b := f.buckets.byName[name]; b != nil {
			f.pending.buckets[name] = new(*b)
		}
	}
	clear(f.buckets.changed)
}

func (f *follower) send(entries ...wire.Entry) {
	for _, entry := range entries {
		f.pending.add(f.encoder.encode(entry))
	}
}

// follow takes in a page of the stream, up to an event that ends the position.
func (f *follower) follow(ctx context.Context, p page) error {
	again := map[*bucket][]bson.RawValue{}
	token, ended := p.token, p.err
	for i := range p.events {
		e := &p.events[i]
		if lost := f.lostBy(e); lost != nil {
			if token, ended = "", lost; i > 0 {
				token = rawdoc.Text(p.events[i-1].token)
			}
			break
		}
		f.position.LastEvent = e.at
		if e.collection != sink.Metastore {
			f.followBucket(e, again)
		} else if err := f.followRecord(ctx, e); err != nil {
			return err
		}
	}
	if err := f.readAgain(ctx, again); err != nil {
		return err
	}
	if err := f.position.advance(token); err != nil {
		return err
	}
	f.send(f.buckets.expireDrops(f.position.At)...)
	return ended
}

// lostBy returns why the stream no longer tells all that happens, or nil. Zenko
// renames collections of its own, which does no harm.
func (f *follower) lostBy(e *event) error {
	matters := func(name string) bool { return name == sink.Metastore || f.buckets.byName[name].hasRecord() }
	switch {
	case e.operation == "dropDatabase" || e.operation == "invalidate":
		return lostPosition("the database was dropped", e.at)
	case e.operation == "drop" && e.collection == sink.Metastore:
		return lostPosition(sink.Metastore+" was dropped", e.at)
	case e.operation == "rename" && (matters(e.collection) || matters(e.renamedTo)):
		return lostPosition(fmt.Sprintf("collection %q was renamed to %q", e.collection, e.renamedTo), e.at)
	}
	return nil
}

// followBucket takes in an event of any collection but __metastore.
func (f *follower) followBucket(e *event, again map[*bucket][]bson.RawValue) {
	b := f.buckets.byName[e.collection]
	switch {
	case b.hasRecord() && e.at.Before(b.Created), !b.hasRecord() && !e.at.After(f.position.BucketsAsOf):
		// It belongs to an incarnation that had gone when the position began.
	case e.operation == "drop":
		f.buckets.dropCollection(e.collection, e.at)
	case e.operation == "rename" && holdsObjects(e.renamedTo):
		f.buckets.addStray(e.renamedTo)
	case !e.changesDocument():
	case b.hasRecord():
		switch entry, verdict := entryForEvent(b, e); verdict {
		case send:
			f.send(entry)
		case readAgain:
			again[b] = append(again[b], e.id)
		}
	case holdsObjects(e.collection):
		f.buckets.addStray(e.collection)
	}
}

// followRecord takes in an event of __metastore.
func (f *follower) followRecord(ctx context.Context, e *event) (err error) {
	if f.position.Source.Metastore == nil {
		if f.position.Source, err = f.source.identify(ctx); err != nil {
			return err
		}
	}
	name := rawdoc.Text(e.id)
	if !e.changesDocument() || !holdsObjects(name) || !e.at.After(f.position.BucketsAsOf) {
		return nil
	}
	if e.operation == "delete" {
		f.send(f.buckets.deleteRecord(name)...)
		return nil
	}
	b, before := f.buckets.byName[name], ""
	if record := wholeRecord(b, e); record != nil {
		f.send(f.buckets.putRecord(name, record)...)
		return nil
	}

	records, err := f.source.records(ctx, e.at, []string{name})
	if err != nil {
		return err
	}
	if b.hasRecord() {
		before = b.Incarnation
	}
	after, known := incarnationAfter(before, e)
	if record := records[name]; record != nil && (!known || wire.Incarnation(record) == after) {
		f.send(f.buckets.putRecord(name, record)...)
	} else if after != before {
		// The new incarnation has gone too, so there is nothing to send of it.
		f.send(f.buckets.deleteRecord(name)...)
	}
	return nil
}

// readAgain sends documents as they are now. For one that has gone, a later event follows.
func (f *follower) readAgain(ctx context.Context, ids map[*bucket][]bson.RawValue) error {
	read := readings{}
	for b := range ids {
		if f.buckets.byName[b.name] != b {
			continue
		}
		err := f.source.documents(ctx, f.position.LastEvent, b.name, ids[b], func(document bson.Raw) { read.add(f.encoder, b, document) })
		if err != nil {
			return err
		}
	}
	return f.sendReadings(ctx, read)
}

// readings are the entries for documents that were read from each bucket's collection.
type readings map[*bucket][]encoded

func (r readings) add(encoder *encoder, b *bucket, document bson.Raw) {
	if entry, verdict := entryForDocument(b, document); verdict == send {
		r[b] = append(r[b], encoder.encode(entry))
	}
}

// sendReadings discards those of a bucket whose record is by now another, since
// they may be the next incarnation's. The stream has yet to say so.
func (f *follower) sendReadings(ctx context.Context, read readings) error {
	var names []string
	for b := range read {
		names = append(names, b.name)
	}
	if names == nil {
		return nil
	}
	records, err := f.source.records(ctx, f.position.LastEvent, names)
	if err != nil {
		return err
	}
	for b, entries := range read {
		if record := records[b.name]; record != nil && wire.Incarnation(record) == b.Incarnation {
			f.pending.add(entries...)
		}
	}
	return nil
}
