package demo

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/terminal"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// aspect is one row of a comparison: something to read from a bucket's documents.
type aspect struct {
	label string
	read  func([]processor.Document) string
}

// ofMaster reads from the master, which is what an S3 client would be served.
func ofMaster(label string, read func(*object.Metadata) string) aspect {
	return aspect{label, func(documents []processor.Document) string {
		at := slices.IndexFunc(documents, func(d processor.Document) bool { return d.ID == cat.MasterID() })
		if at < 0 {
			return "no object"
		}
		return cmp.Or(read(documents[at].Value), "none")
	}}
}

var (
	stored = aspect{"documents", func(documents []processor.Document) string {
		var kinds []string
		for _, document := range documents {
			kind := "version"
			if document.ID == cat.MasterID() {
				kind = "master"
			}
			kinds = append(kinds, kind)
		}
		return cmp.Or(strings.Join(kinds, " + "), "none")
	}}
	owner = ofMaster("owner", func(m *object.Metadata) string { return m.Text("owner-display-name") })
	acl   = ofMaster("ACL", func(m *object.Metadata) string { return rawdoc.Text(rawdoc.Member(m.Get("acl"), "Canned")) })
	place = ofMaster("data is in", func(m *object.Metadata) string { return m.Text("dataStoreName") })
	hold  = ofMaster("legal hold", func(m *object.Metadata) string {
		if rawdoc.IsSet(m.Get("legalHold")) {
			return "on"
		}
		return "off"
	})
	tags = ofMaster("tags", func(m *object.Metadata) string {
		var pairs []string
		if set := m.Get("tags"); set.Type == bson.TypeEmbeddedDocument {
			for name, value := range rawdoc.Fields(set.Value) {
				pairs = append(pairs, string(name)+"="+rawdoc.Text(value))
			}
		}
		return strings.Join(pairs, " ")
	})
)

func (d *demo) headings() {
	d.page.row("", cell{"at the source", faint}, cell{"ingestion stored", faint}, cell{"dr stored", faint})
}

// compare reads both sinks back, and prints them beside the source. What differs from it stands out.
func (d *demo) compare(ctx context.Context, aspects ...aspect) error {
	var sinks [2][]processor.Document
	for i, s := range []site{d.ingestion, d.dr} {
		var err error
		if sinks[i], err = s.documents(ctx); err != nil {
			return err
		}
	}
	d.headings()
	for _, a := range aspects {
		cells := []cell{{text: a.read(d.source)}}
		for _, documents := range sinks {
			c := cell{text: a.read(documents)}
			if c.text != cells[0].text {
				c.style = different
			}
			cells = append(cells, c)
		}
		d.page.row(a.label, cells...)
	}
	return nil
}

// compareParked prints what each mode has parked.
func (d *demo) compareParked(ctx context.Context) error {
	counts, causes := []cell{{}}, []cell{{}}
	for _, s := range []site{d.ingestion, d.dr} {
		entries, err := s.parked(ctx)
		if err != nil {
			return err
		}
		var cause []string
		for _, entry := range entries {
			cause = append(cause, entry.Error)
		}
		counts = append(counts, cell{terminal.Plural(len(entries), "entry", "entries"), different})
		causes = append(causes, cell{text: strings.Join(cause, "; ")})
	}
	d.page.row("parked", counts...)
	d.page.row("because", causes...)
	return nil
}
