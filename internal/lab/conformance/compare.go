package conformance

import (
	"fmt"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// Difference is one way in which a run departs from its case.
type Difference struct {
	// Where names an entry, a collection or a document.
	Where string `json:"where"`
	// Field is a dotted path, or empty if the whole of Where is at fault.
	Field string `json:"field,omitempty"`
	Want  string `json:"want"`
	Got   string `json:"got"`
}

func (d Difference) String() string {
	if d.Field != "" {
		d.Where += ": " + d.Field
	}
	return fmt.Sprintf("%s: want %s, got %s", d.Where, d.Want, d.Got)
}

// Contents are whole documents, by collection.
type Contents map[string][]bson.Raw

func (c *Case) compareOutcomes(results []processor.Result) []Difference {
	if len(results) != len(c.Entries) {
		return []Difference{{Where: "entries", Want: fmt.Sprint(len(c.Entries), " outcomes"), Got: fmt.Sprint(len(results))}}
	}
	var differences []Difference
	for i, result := range results {
		if want := c.Entries[i].Outcome; result.Outcome != want {
			got := string(result.Outcome)
			if result.Reason != "" {
				got += " (" + result.Reason + ")"
			}
			differences = append(differences, Difference{fmt.Sprintf("entries[%d]", i), "outcome", string(want), got})
		}
	}
	return differences
}

// Compare holds the contents against the case's want. A collection that the case
// does not mention is a difference, even an empty one.
func (c *Case) Compare(got Contents) []Difference {
	var differences []Difference
	known := c.collections()
	for _, name := range slices.Sorted(maps.Keys(got)) {
		if !slices.Contains(known, name) {
			differences = append(differences, Difference{Where: name, Want: "no such collection", Got: "one"})
		}
	}
	for _, bucket := range known {
		differences = append(differences, c.compareBucket(bucket, got[bucket])...)
	}
	return differences
}

func (c *Case) compareBucket(bucket string, got []bson.Raw) []Difference {
	var differences []Difference
	unmatched := byID(got)
	for _, want := range c.Want[bucket] {
		if doc, found := unmatched[want.ID]; found {
			differences = append(differences, c.compareDocument(bucket, want, doc)...)
		} else {
			differences = append(differences, Difference{Where: where(bucket, want.ID), Want: "a document", Got: "none"})
		}
		delete(unmatched, want.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(unmatched)) {
		differences = append(differences, Difference{Where: where(bucket, id), Want: "no document", Got: "one"})
	}
	return differences
}

func (c *Case) compareDocument(bucket string, want processor.Document, got bson.Raw) []Difference {
	var differences []Difference
	_, versionID, _ := c.format(bucket).ParseDocumentID(want.ID)
	for _, d := range rawdoc.Diff(whole(want), c.compared(got, whole(want))) {
		if versionID != "" || d.Path != "value.originOp" {
			wanted, stored := d.Sides()
			differences = append(differences, Difference{where(bucket, want.ID), d.Path, wanted, stored})
		}
	}
	return differences
}

func where(bucket, id string) string { return fmt.Sprintf("%s %q", bucket, id) }

func byID(documents []bson.Raw) map[string]bson.Raw {
	found := map[string]bson.Raw{}
	for _, doc := range documents {
		id, isText := doc.Lookup("_id").StringValueOK()
		if !isText {
			id = rawdoc.Format(doc.Lookup("_id"))
		}
		found[id] = doc
	}
	return found
}

func (c *Case) format(bucket string) object.KeyFormat {
	for _, record := range c.Buckets {
		if rawdoc.Text(record.Lookup("_id")) == bucket && rawdoc.Text(record.Lookup("vFormat")) == string(object.V1) {
			return object.V1
		}
	}
	return object.V0
}

// whole is a document as MongoDB holds it.
func whole(d processor.Document) bson.Raw {
	return rawdoc.Document(
		rawdoc.Field{Name: "_id", Value: rawdoc.String(d.ID)},
		rawdoc.Field{Name: "value", Value: bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: d.Value.BSON()}},
	).Value
}
