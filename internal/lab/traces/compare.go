package traces

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/store/sink"
	"mongo-processor/object"
)

// Load reads a database, without mongo-processor's own collections.
func Load(ctx context.Context, from *mongo.Database) (Database, error) {
	names, err := from.ListCollectionNames(ctx, bson.D{})
	if err != nil {
		return nil, err
	}
	db := Database{}
	for _, name := range names {
		if strings.HasPrefix(name, "__processor_") {
			continue
		}
		documents, err := sink.All[bson.Raw](ctx, from.Collection(name), bson.D{})
		if err != nil {
			return nil, err
		}
		db[name] = map[string]bson.Raw{}
		for _, document := range documents {
			db[name][rawdoc.Text(rawdoc.Get(document, "_id"))] = document
		}
	}
	return db, nil
}

// Difference is one thing in which a mirror is not as production is.
type Difference struct {
	Bucket string
	// Object is empty for the bucket's record, line or collection.
	Object string
	Text   string
}

func (d Difference) String() string { return d.Bucket + ": " + d.Text }

// Compare lists what a mirror has wrong, byte for byte, and shares no code with
// verify. It allows only another originOp on a master, and that a master which
// production has as a placeholder, or in v1 as a delete marker's copy, is settled.
func Compare(production, mirror Database) (found []Difference) {
	report := func(bucket, name, what string, want, got bson.Raw) {
		if !bytes.Equal(want, got) {
			found = append(found, Difference{bucket, name, fmt.Sprintf("%s is\n%s\nand at production\n%s", what, show(got), show(want))})
		}
	}
	for _, bucket := range keys(production[metastore], mirror[metastore]) {
		report(bucket, "", "the record", ifCarried(bucket, production[metastore][bucket]), mirror[metastore][bucket])
	}
	for _, id := range keys(production[usersBucket], mirror[usersBucket]) {
		_, bucket, _ := strings.Cut(id, lineSeparator)
		want := production[usersBucket][id]
		// Production's line has a date of its own, a moment after the record's, that no entry carries.
		if record := production[metastore][bucket]; want != nil && record != nil {
			want = withField(want, "value.creationDate", record.Lookup("value", "creationDate"))
		}
		report(bucket, "", "the line in "+usersBucket, want, mirror[usersBucket][id])
	}
	for _, bucket := range keys(production, mirror) {
		if bucket == metastore || bucket == usersBucket {
			continue
		}
		documents := ifCarried(bucket, production[bucket])
		if (documents == nil) != (mirror[bucket] == nil) {
			found = append(found, Difference{Bucket: bucket, Text: fmt.Sprintf("it has a collection: %t, and at production %t", mirror[bucket] != nil, documents != nil)})
		}
		format := production.format(bucket)
		for _, id := range keys(documents, mirror[bucket]) {
			name, version, _ := format.ParseDocumentID(id)
			want, got := documents[id], mirror[bucket][id]
			if version == "" {
				want = settledMaster(documents, format, name)
			}
			if origin := rawdoc.Member(rawdoc.Get(got, "value"), "originOp"); version == "" && want != nil && origin.Type != 0 {
				want = withField(want, "value.originOp", origin)
			}
			report(bucket, name, fmt.Sprintf("document %q", id), want, got)
		}
	}
	return found
}

// settledMaster is an object's master without production's passing states.
func settledMaster(documents map[string]bson.Raw, format object.KeyFormat, name string) bson.Raw {
	id := format.DocumentID(name, "")
	master := documents[id]
	if is(rawdoc.Get(master, "value").Value, "isPHD") {
		master = nil
		prefix, ids := strings.TrimSuffix(format.DocumentID(name, "v"), "v"), keys(documents, nil)
		if newest, _ := slices.BinarySearch(ids, prefix); newest < len(ids) && strings.HasPrefix(ids[newest], prefix) {
			master = with(documents[ids[newest]], "_id", id)
		}
	}
	// A null delete marker with no document of its own is not a copy, and hides the older versions.
	value := rawdoc.Get(master, "value").Value
	if format == object.V1 && is(value, "isDeleteMarker") && versionOf(value) != "" && documents[format.DocumentID(name, versionOf(value))] != nil {
		return nil
	}
	return master
}

// ifCarried gives nothing for open uploads and for the record of the list of buckets.
func ifCarried[T any](bucket string, value T) (carried T) {
	if bucket == usersRecord || strings.HasPrefix(bucket, shadowPrefix) {
		return carried
	}
	return value
}

func show(document bson.Raw) string {
	if document == nil {
		return "missing"
	}
	return document.String()
}

// keys lists those of both maps, in order.
func keys[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}
