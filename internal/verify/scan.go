package verify

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/object"
)

const (
	// pageBytes makes a query's own cost negligible, and keeps the eight pages
	// that can be in hand at once small.
	pageBytes = 2 << 20
	// firstPage is the number of documents asked for before their size is known.
	firstPage = 500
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

var byID = bson.D{{Key: "_id", Value: 1}}

func (p *pager) next(ctx context.Context) ([]document, error) {
	bounds := bson.D{p.from}
	if p.end != "" {
		bounds = append(bounds, bson.E{Key: "$lt", Value: p.end})
	}
	documents := make([]document, 0, p.limit)
	var count, size int
	var last string
	err := attempt(ctx, fmt.Sprintf("read bucket %q on %s", p.bucket.Name, p.side.label), func(ctx context.Context) error {
		cursor, err := p.side.DB.Collection(p.bucket.Name).Find(ctx, bson.D{{Key: "_id", Value: bounds}},
			options.Find().SetSort(byID).SetHint(byID).SetLimit(int64(p.limit)).SetBatchSize(int32(p.limit)))
		if err != nil {
			return err
		}
		defer cursor.Close(ctx) //nolint:errcheck // the server drops an idle cursor by itself
		for size < 2*pageBytes && cursor.Next(ctx) {
			last = rawdoc.Text(rawdoc.Get(cursor.Current, "_id"))
			count, size = count+1, size+len(cursor.Current)
			name, versionID, ok := p.bucket.Format.ParseDocumentID(last)
			if value := rawdoc.Get(cursor.Current, "value"); ok && isLive(value, versionID) {
				documents = append(documents, document{name, versionID, bytes.Clone(value.Value)})
			}
		}
		return cursor.Err()
	})
	if p.done = err != nil || count < p.limit && size < 2*pageBytes; !p.done {
		p.from, p.limit = bson.E{Key: "$gt", Value: last}, max(1, pageBytes/(size/count))
	}
	return documents, err
}

// isLive is Metadata.Live without the cost of parsing the whole document.
func isLive(value bson.RawValue, versionID string) bool {
	if value.Type != bson.TypeEmbeddedDocument {
		return false
	}
	for rest := elementsOf(value.Value); len(rest) > 0; {
		var e element
		e, rest = cut(rest)
		if name := e.name(); (string(name) == "deleted" || string(name) == "isPHD" && versionID == master) && rawdoc.IsSet(e.value()) {
			return false
		}
	}
	return true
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
