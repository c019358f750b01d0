package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"reflect"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/datafile"
	"mongo-processor/internal/rawdoc"
)

// update makes want, in the case and in its file, what a run leaves. It does not
// touch a file that already says so.
func (c *Case) update(ctx context.Context, sink Sink) (updated bool, _ error) {
	_, contents, err := c.apply(ctx, sink, slices.Collect(slices.Chunk(c.Values(AsObject), 1)))
	if err != nil || c.Want != nil && len(c.Compare(contents)) == 0 {
		return false, err
	}
	original, err := os.ReadFile(c.File)
	if err != nil {
		return false, err
	}
	edited, err := withWant(original, c.wantFrom(contents))
	if err != nil {
		return false, err
	}
	// An alias elsewhere in the file may lean on an anchor inside want.
	after, err := Parse(edited)
	if err == nil {
		after.File, c.Want = c.File, after.Want
	}
	if err != nil || !reflect.DeepEqual(after, c) {
		return false, errors.New("want cannot change without changing the rest of the file; move it to the end")
	}
	return true, os.WriteFile(c.File, edited, 0o600)
}

// wantFrom lists the contents: first the documents that want has, in its order.
func (c *Case) wantFrom(contents Contents) *datafile.Node {
	want := &datafile.Node{Kind: datafile.Map}
	for _, bucket := range slices.Concat(c.collections(), slices.Sorted(maps.Keys(contents))) {
		list, rest := &datafile.Node{Kind: datafile.List}, byID(contents[bucket])
		for _, wanted := range c.Want[bucket] {
			if doc, found := rest[wanted.ID]; found {
				delete(rest, wanted.ID)
				if len(c.compareDocument(bucket, wanted, doc)) == 0 {
					doc = whole(wanted)
				}
				list.Items = append(list.Items, documentNode(c.compared(doc, whole(wanted))))
			}
		}
		for _, id := range slices.Sorted(maps.Keys(rest)) {
			list.Items = append(list.Items, documentNode(rest[id]))
		}
		want.Set(bucket, list)
	}
	return want
}

func documentNode(doc bson.Raw) *datafile.Node {
	node := &datafile.Node{Kind: datafile.Map}
	for name, value := range rawdoc.Fields(doc) {
		node.Set(string(name), valueNode(value))
	}
	return node
}

func valueNode(value bson.RawValue) *datafile.Node {
	if number, ok := rawdoc.Number(value); ok {
		// A plain number would be read back as another type.
		if value.Type == bson.TypeInt64 || value.Type == bson.TypeDouble && number == float64(int32(number)) {
			node, _ := datafile.Parse([]byte(value.String()))
			return node
		}
		return &datafile.Node{Kind: datafile.Number, Text: strconv.FormatFloat(number, 'f', -1, 64)}
	}
	switch value.Type {
	case bson.TypeEmbeddedDocument:
		return documentNode(value.Value)
	case bson.TypeArray:
		list := &datafile.Node{Kind: datafile.List}
		for _, item := range rawdoc.Items(value) {
			list.Items = append(list.Items, valueNode(item))
		}
		return list
	case bson.TypeString:
		return &datafile.Node{Kind: datafile.String, Text: value.StringValue()}
	default:
		node, _ := datafile.Parse([]byte(rawdoc.Format(value))) // Extended JSON is JSON.
		return node
	}
}

// withWant returns the file with that want, saved as it was.
func withWant(original []byte, want *datafile.Node) ([]byte, error) {
	text, err := datafile.Text(original)
	if err != nil {
		return nil, err
	}
	edit := editYAML
	if json.Valid(text) {
		edit = editJSON
	}
	if text, err = edit(text, want); err != nil {
		return nil, err
	}
	return datafile.SavedLike(original, text)
}
