package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/store/sink"
	"mongo-processor/object"
)

const (
	// pageBytes makes a query's own cost negligible, and keeps the eight pages
	// that can be in hand at once small.
	pageBytes = 6 << 20
	// firstPage is the number of documents asked for before their size is known.
	firstPage = 100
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

// stream yields one side's documents by name, each master before its versions.
type stream []*scan

// stream starts reading. The readers end with ctx, which must outlive the stream's use.
func (s side) stream(ctx context.Context, readers *sync.WaitGroup, b *object.Bucket, prefix string) stream {
	starts := []string{b.Format.DocumentID(prefix, master)}
	// In v1, the versions are a range of their own.
	if versions := strings.TrimSuffix(b.Format.DocumentID(prefix, "x"), "\x00x"); versions != starts[0] {
		starts = append(starts, versions)
	}
	var scans stream
	for _, start := range starts {
		pages := make(chan page)
		scans = append(scans, &scan{pages: pages})
		readers.Go(func() {
			defer close(pages)
			p := pager{side: s, bucket: b, from: bson.E{Key: "$gte", Value: start}, end: successor(start), limit: firstPage}
			for !p.done {
				documents, err := p.next(ctx)
				select {
				case pages <- page{documents, err}:
				case <-ctx.Done():
					return
				}
			}
		})
	}
	return scans
}

// next returns the next document, or an absent one at the end.
func (s stream) next(ctx context.Context) (document, error) {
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

// pager is a scan's place in its range.
type pager struct {
	side   side
	bucket *object.Bucket
	from   bson.E
	// end is past the range, or empty if nothing is.
	end   string
	limit int
	done  bool
}

// next reads a page. Only an empty one ends the range, since MongoDB cuts a reply at 16 MiB.
func (p *pager) next(ctx context.Context) ([]document, error) {
	found, err := p.query(ctx)
	if err != nil && ctx.Err() == nil && !sink.IsRefusal(err) && !isLostCursor(err) && !errors.Is(err, sink.ErrNoAnswer) {
		found, err = p.query(ctx) // an election must not end a scan of hours
	}
	if p.done = err != nil || len(elementsOf(found)) == 0; p.done {
		return nil, err
	}
	documents := make([]document, 0, p.limit)
	count, last := 0, ""
	for rest := elementsOf(found); len(rest) > 0; count++ {
		var item element
		item, rest = cut(rest)
		stored := item.value().Value
		last = rawdoc.Text(get(stored, "_id"))
		name, versionID, ok := p.bucket.Format.ParseDocumentID(last)
		if value := get(stored, "value"); ok && isLive(value, versionID) {
			documents = append(documents, document{name, versionID, value.Value})
		}
	}
	p.from, p.limit = bson.E{Key: "$gt", Value: last}, max(1, pageBytes/(len(found)/count))
	return documents, nil
}

// query returns the next documents as a BSON array. It is a plain command, whose
// reply is ours to keep: a cursor's documents would each have to be copied.
func (p *pager) query(ctx context.Context) (found []byte, _ error) {
	bounds := bson.D{p.from}
	if p.end != "" {
		bounds = append(bounds, bson.E{Key: "$lt", Value: p.end})
	}
	byID := bson.D{{Key: "_id", Value: 1}}
	find := bson.D{
		{Key: "find", Value: p.bucket.Name}, {Key: "filter", Value: bson.D{{Key: "_id", Value: bounds}}},
		{Key: "sort", Value: byID}, {Key: "hint", Value: byID},
		{Key: "limit", Value: p.limit}, {Key: "batchSize", Value: p.limit}, {Key: "singleBatch", Value: true},
	}
	err := attempt(ctx, fmt.Sprintf("read bucket %q on %s", p.bucket.Name, p.side.label), func(ctx context.Context) error {
		reply, err := p.side.DB.RunCommand(ctx, find).Raw()
		if err != nil {
			return err
		}
		batch := rawdoc.Member(rawdoc.Get(reply, "cursor"), "firstBatch")
		if batch.Type != bson.TypeArray {
			return errors.New("the reply holds no list of documents")
		}
		found = batch.Value
		return nil
	})
	return found, err
}

// How BSON spells the two flags when they are true.
var deletedFlag, placeholderFlag = []byte("\x08deleted\x00\x01"), []byte("\x08isPHD\x00\x01")

// isLive is Metadata.Live, without parsing a document whose bytes hold neither flag.
func isLive(value bson.RawValue, versionID string) bool {
	if value.Type != bson.TypeEmbeddedDocument {
		return false
	}
	if !bytes.Contains(value.Value, deletedFlag) && (versionID != master || !bytes.Contains(value.Value, placeholderFlag)) {
		return true
	}
	m, err := object.NewMetadata(value.Value)
	return err != nil || m.Live(versionID) != nil
}

// successor returns the first string after all that start with prefix, or "" if there is none.
func successor(prefix string) string {
	for prefix != "" {
		last, size := utf8.DecodeLastRuneInString(prefix)
		prefix = prefix[:len(prefix)-size]
		for next := last + 1; next <= utf8.MaxRune; next++ {
			if utf8.ValidRune(next) {
				return prefix + string(next)
			}
		}
	}
	return ""
}
