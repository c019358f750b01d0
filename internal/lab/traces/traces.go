// Package traces holds recordings of the writes that CloudServer makes to
// MongoDB, and plays them back: to a database, in memory, or as entries. It
// also makes up more of the same, and compares a mirror with what they leave.
package traces

import (
	"bytes"
	"compress/gzip"
	"embed"
	"fmt"
	"io"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/object"
)

//go:embed recordings/*.jsonl.gz
var recordings embed.FS

const (
	directory = "recordings"
	extension = ".jsonl.gz"

	metastore   = "__metastore"
	usersBucket = "__usersbucket"
	usersRecord = "users..bucket"

	shadowPrefix  = "mpuShadowBucket"
	lineSeparator = "..|.."
)

// Trace is the writes of one series of S3 calls, starting from an empty database.
type Trace struct {
	// Name is the series and its buckets' key format, such as "suspended-v1".
	Name   string
	Writes []Write
}

// Op is a kind of write.
type Op string

// Create and Drop act on a collection, the others on a document.
const (
	Create  Op = "create"
	Drop    Op = "drop"
	Insert  Op = "insert"
	Replace Op = "replace"
	Update  Op = "update"
	Delete  Op = "delete"
)

// Write is one write, which makes one change event.
type Write struct {
	// Step is the S3 call, or other cause, that the write belongs to.
	Step       string `bson:"step"`
	Op         Op     `bson:"op"`
	Collection string `bson:"collection"`
	// ID is the document's _id. It is empty for Create and Drop.
	ID string `bson:"id"`
	// Set is an Update's $set.
	Set bson.Raw `bson:"set"`
	// Document is the whole document after an Insert, Replace or Update.
	Document bson.Raw `bson:"document"`
	// Format is the key format in the collection's bucket record, if it has one.
	Format object.KeyFormat `bson:"-"`

	// late is set on what comes after a Cut.
	late bool
}

// Object returns the name of the object that the write is to, if it is to one.
func (w Write) Object() (name string, ok bool) {
	if w.ID == "" || w.Format == "" || !ifCarried(w.Collection, true) {
		return "", false
	}
	name, _, ok = w.Format.ParseDocumentID(w.ID)
	return name, ok
}

// Bucket returns the bucket that the write is about.
func (w Write) Bucket() string {
	switch w.Collection {
	case metastore:
		return w.ID
	case usersBucket:
		_, bucket, _ := strings.Cut(w.ID, lineSeparator)
		return bucket
	}
	return w.Collection
}

// lineID is the _id, in __usersbucket, of the bucket that has this record.
func lineID(record bson.Raw) string {
	return rawdoc.Text(record.Lookup("value", "owner")) + lineSeparator + rawdoc.Text(record.Lookup("_id"))
}

// All returns every trace, in alphabetical order.
func All() (all []Trace) {
	files, err := recordings.ReadDir(directory)
	must(err)
	for _, file := range files {
		all = append(all, Named(strings.TrimSuffix(file.Name(), extension)))
	}
	return all
}

// Named returns one trace. It panics on a name that has no recording.
func Named(name string) Trace {
	file, err := recordings.ReadFile(directory + "/" + name + extension)
	must(err)
	unzipped, err := gzip.NewReader(bytes.NewReader(file))
	must(err)
	lines, err := io.ReadAll(unzipped)
	must(err)

	trace, db := Trace{Name: name}, Database{}
	for line := range bytes.Lines(lines) {
		var w Write
		must(bson.UnmarshalExtJSON(line, true, &w))
		switch w.Op {
		case Insert, Replace:
			w.ID = rawdoc.Text(rawdoc.Get(w.Document, "_id"))
		case Update:
			w.Document = db[w.Collection][w.ID]
			for path, value := range rawdoc.Fields(w.Set) {
				w.Document = withField(w.Document, string(path), value)
			}
		}
		w.Format = db.format(w.Collection)
		db.Apply(w)
		trace.Writes = append(trace.Writes, w)
	}
	return trace
}

// withField returns a copy of doc with the field at a dotted path set, as $set does.
func withField(doc bson.Raw, path string, value bson.RawValue) bson.Raw {
	name, rest, nested := strings.Cut(path, ".")
	if nested {
		value = bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: withField(rawdoc.Get(doc, name).Value, rest, value)}
	}
	return rawdoc.With(doc, name, value)
}

// must panics, since the recordings are part of the program.
func must(err error) {
	if err != nil {
		panic(fmt.Errorf("traces: %w", err))
	}
}
