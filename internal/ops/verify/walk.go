package verify

import (
	"context"
	"sync"
)

// progressEvery is how many documents pass between two looks at the clock.
const progressEvery = 2048

// cursor is a stream and its current document.
type cursor struct {
	stream  stream
	current document
}

// take returns the current document and moves on, if it is at that address.
func (c *cursor) take(ctx context.Context, name, versionID string) (d document, err error) {
	if c.current.name != name || c.current.versionID != versionID {
		return document{}, nil
	}
	d = c.current
	c.current, err = c.stream.next(ctx)
	return d, err
}

// earlier returns whichever document comes first in key order.
func earlier(a, b document) document {
	if !b.exists() || a.exists() && (a.name < b.name || a.name == b.name && a.versionID <= b.versionID) {
		return a
	}
	return b
}

// walk reads a bucket on both sides and notes its suspects. Of each object it
// holds the master and the newest version, however many versions there are.
func (r *run) walk(ctx context.Context, b *bucket) (err error) {
	r.summary.Buckets++
	var readers sync.WaitGroup
	defer readers.Wait()
	reading, stop := context.WithCancel(ctx)
	defer stop()
	source := cursor{stream: r.source.stream(reading, &readers, b.source, r.Prefix)}
	stored := cursor{stream: r.sink.stream(reading, &readers, b.sink, r.Prefix)}
	for _, c := range []*cursor{&source, &stored} {
		if c.current, err = c.stream.next(ctx); err != nil {
			return err
		}
	}

	var sourceHead, storedHead head
	for steps := 0; source.current.exists() || stored.current.exists(); steps++ {
		at := earlier(source.current, stored.current)
		want, err := source.take(ctx, at.name, at.versionID)
		if err != nil {
			return err
		}
		have, err := stored.take(ctx, at.name, at.versionID)
		if err != nil {
			return err
		}
		if want.exists() {
			r.summary.Documents++
		}
		sourceHead.note(want)
		storedHead.note(have)
		if at.versionID != master && b.judge(want, have).differs() {
			r.suspect(b, at.name, at.versionID, versionMarks(want, have))
		}
		if source.current.name != at.name && stored.current.name != at.name {
			v, err := b.judgeMaster(ctx, sourceHead, storedHead)
			if err != nil {
				return err
			}
			if v.differs() {
				r.suspect(b, at.name, master, masterMarks(sourceHead, storedHead))
			}
			sourceHead, storedHead = head{}, head{}
		}
		if steps%progressEvery == 0 {
			r.progress(b.name)
			if err := r.confirmDue(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// note takes in an object's next document.
func (h *head) note(d document) {
	switch {
	case !d.exists():
	case d.versionID == master:
		h.master = d
	case !h.newest.exists():
		h.newest = d
	}
}
