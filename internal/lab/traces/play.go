package traces

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/object"
)

// Replay makes the write in db as CloudServer did, so with the same change event.
func (w Write) Replay(ctx context.Context, db *mongo.Database) error {
	return Trace{Writes: []Write{w}}.Replay(ctx, db)
}

// Replay makes all of the trace's writes in db, in order. Those in a row to one collection share a request.
func (t Trace) Replay(ctx context.Context, db *mongo.Database) error {
	var row []mongo.WriteModel
	for i, w := range t.Writes {
		var err error
		switch w.Op {
		case Create:
			err = db.CreateCollection(ctx, w.Collection)
		case Drop:
			err = db.Collection(w.Collection).Drop(ctx)
		default:
			row = append(row, w.model())
			if rest := t.Writes[i+1:]; len(rest) == 0 || rest[0].Collection != w.Collection || rest[0].ID == "" {
				_, err = db.Collection(w.Collection).BulkWrite(ctx, row)
				row = nil
			}
		}
		if err != nil {
			return fmt.Errorf("step %s: %s %q in %s: %w", w.Step, w.Op, w.ID, w.Collection, err)
		}
	}
	return nil
}

func (w Write) model() mongo.WriteModel {
	filter := bson.D{{Key: "_id", Value: w.ID}}
	switch w.Op {
	case Insert:
		return mongo.NewInsertOneModel().SetDocument(w.Document)
	case Replace:
		return mongo.NewReplaceOneModel().SetFilter(filter).SetReplacement(w.Document)
	case Update:
		return mongo.NewUpdateOneModel().SetFilter(filter).SetUpdate(bson.D{{Key: "$set", Value: w.Set}})
	default:
		return mongo.NewDeleteOneModel().SetFilter(filter)
	}
}

// Database is a database in memory: its documents by collection and _id.
type Database map[string]map[string]bson.Raw

// format is the key format in a bucket's record, if it has one.
func (db Database) format(bucket string) object.KeyFormat {
	return object.KeyFormat(rawdoc.Text(rawdoc.Get(db[metastore][bucket], "vFormat")))
}

// Apply makes the write in memory.
func (db Database) Apply(w Write) {
	switch w.Op {
	case Create:
		db[w.Collection] = map[string]bson.Raw{}
	case Drop:
		delete(db, w.Collection)
	case Delete:
		delete(db[w.Collection], w.ID)
	default:
		db[w.Collection][w.ID] = w.Document
	}
}

// Final returns the database as the trace leaves it.
func (t Trace) Final() Database {
	db := Database{}
	for _, w := range t.Writes {
		db.Apply(w)
	}
	return db
}

// Entry is a Kafka record. Its key keeps one object's entries in order.
type Entry struct{ Key, Value []byte }

// Entry returns what a plain connector forwards for the write: the document as
// it then stands as a put, or a delete, under its _id without the v1 prefix.
// There is none for a write to __metastore, or for a Create or Drop.
func (w Write) Entry() (entry Entry, ok bool) {
	if w.Op == Create || w.Op == Drop || w.Collection == metastore {
		return Entry{}, false
	}
	fields := struct {
		Type   string          `json:"type"`
		Bucket string          `json:"bucket"`
		Key    string          `json:"key"`
		Value  json.RawMessage `json:"value,omitempty"`
	}{Type: "del", Bucket: w.Collection, Key: w.ID}
	if name, versionID, isObject := w.Format.ParseDocumentID(w.ID); isObject {
		fields.Key = object.V0.DocumentID(name, versionID)
	}
	if w.Op != Delete {
		metadata, err := bson.MarshalExtJSON(rawdoc.Get(w.Document, "value").Document(), false, false)
		must(err)
		fields.Type, fields.Value = "put", metadata
	}
	value, err := json.Marshal(fields)
	must(err)
	name, _, _ := strings.Cut(fields.Key, "\x00")
	return Entry{Key: []byte(w.Collection + "/" + name), Value: value}, true
}
