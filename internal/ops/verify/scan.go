package verify

import (
	"context"
	"slices"
	"strings"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/semaphore"

	"mongo-processor/object"
)

// page is a run of live documents in key order, or the error that ends a scan.
type page struct {
	documents []document
	err       error
}

// scan yields one range of a collection, reading a page ahead. Each page is a
// query of its own, so no cursor can time out however long the consumer pauses.
type scan struct {
	pages   <-chan page
	pending []document
}

// listing yields one side's documents by name, each master before its versions.
type listing []*scan

// scans are the readers of one walk.
type scans struct {
	ctx     context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup
	// goLarge waits, once, until there is room for the walk to read large pages.
	goLarge func() error
	release func()
}

func newScans(ctx context.Context, largeWalks *semaphore.Weighted) *scans {
	s := &scans{release: func() {}}
	s.ctx, s.cancel = context.WithCancel(ctx)
	s.goLarge = sync.OnceValue(func() error {
		err := largeWalks.Acquire(s.ctx, 1)
		if err == nil {
			s.release = func() { largeWalks.Release(1) }
		}
		return err
	})
	return s
}

func (s *scans) close() {
	s.cancel()
	s.readers.Wait()
	s.release()
}

// list starts reading one side. A nil bucket has no documents.
func (s *scans) list(from side, b *object.Bucket, prefix string) (started listing) {
	if b == nil {
		return nil
	}
	// In v1, the versions are a range of their own.
	masters, versions := b.Format.DocumentID(prefix, master), strings.TrimSuffix(b.Format.DocumentID(prefix, "x"), "\x00x")
	for _, start := range slices.Compact([]string{masters, versions}) {
		p := &pager{side: from, bucket: b, from: bson.E{Key: "$gte", Value: start}, end: successor(start), limit: smallPage, small: smallPages}
		pages := make(chan page)
		started = append(started, &scan{pages: pages})
		s.readers.Go(func() { s.read(p, pages) })
	}
	return started
}

func (s *scans) read(p *pager, pages chan<- page) {
	defer close(pages)
	for !p.done {
		if p.small == 0 && s.goLarge() != nil {
			return
		}
		documents, err := p.next(s.ctx)
		select {
		case pages <- page{documents, err}:
		case <-s.ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

// next returns the next document, or an absent one at the end.
func (s listing) next(ctx context.Context) (document, error) {
	var first *scan
	for _, c := range s {
		for len(c.pending) == 0 && c.pages != nil {
			p, more := <-c.pages
			if err := ctx.Err(); err != nil {
				return document{}, err // a scan that was cut short must not pass for a whole one
			}
			if p.err != nil {
				return document{}, p.err
			}
			if c.pending = p.documents; !more {
				c.pages = nil
			}
		}
		if len(c.pending) > 0 && (first == nil || c.pending[0].name < first.pending[0].name) {
			first = c
		}
	}
	if first == nil {
		return document{}, nil
	}
	d := first.pending[0]
	first.pending = first.pending[1:]
	return d, nil
}
