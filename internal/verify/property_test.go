package verify

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/model"
	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/sample"
	"mongo-processor/object"
)

// production plays entries as S3 requests: it stores metadata as it was sent,
// lets a version change only in what S3 allows, and streams each write.
type production struct {
	bucket string
	// objects holds each object's versions, and under "" a master that stands alone.
	objects map[string]map[string]*object.Metadata
	stream  [][]byte
}

// oldestID is what Zenko gives an unversioned object that becomes the null version.
const oldestID = "~9999999999999999999RG001  "

func (p *production) write(name, versionID string, m *object.Metadata) {
	entry := bson.D{{Key: "bucket", Value: p.bucket}, {Key: "key", Value: object.V0.DocumentID(name, versionID)}}
	if m == nil {
		delete(p.objects[name], versionID)
		entry = append(entry, bson.E{Key: "type", Value: "del"})
	} else {
		p.objects[name][versionID] = m
		entry = append(entry, bson.E{Key: "value", Value: m.BSON()})
	}
	p.stream = append(p.stream, must(bson.MarshalExtJSON(entry, false, false)))
}

func (p *production) play(value []byte) {
	e, err := object.ParseEntry(value)
	if err != nil {
		return
	}
	if p.objects[e.Name] == nil {
		p.objects[e.Name] = map[string]*object.Metadata{}
	}
	documents := p.objects[e.Name]
	if e.IsDelete() {
		if documents[e.KeyVersion] != nil {
			p.write(e.Name, e.KeyVersion, nil)
		}
		return
	}
	sent := must(object.NewMetadata(rawdoc.Get(must(rawdoc.FromJSON(value)), "value").Value))
	at, alone := e.OwnVersionID(), documents[master]
	switch newest := newestOf(documents); {
	case at == master && sent.VersionID() != "" && newest != "" && newest <= sent.VersionID():
		return // a null version is made newer than all the others
	case at != master && alone != nil:
		id := alone.VersionID()
		if id == "" {
			id = oldestID
		}
		delete(documents, master)
		if documents[id] == nil {
			p.write(e.Name, id, alone.With(text("versionId", id), object.Field{Name: "isNull", Value: rawdoc.Bool(true)}))
		}
	}
	if stored := documents[at]; stored != nil && (at != master || stored.SameContent(sent)) {
		update := []object.Field{text("originOp", "s3:ObjectTagging:Put"), text("microVersionId", fmt.Sprint(len(p.stream)))}
		for _, name := range []string{"tags", "legalHold", "retentionMode", "retentionDate", "acl", "replicationInfo", "traceContext",
			"dataStoreName", "location", "x-amz-storage-class", "archive"} {
			update = append(update, object.Field{Name: name, Value: sent.Get(name)})
		}
		sent = stored.With(update...)
	}
	p.write(e.Name, at, sent)
}

func newestOf(documents map[string]*object.Metadata) string {
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(documents)), func(id string) bool { return id == master })
	return append(ids, "")[0]
}

// documents lays the objects out as a collection.
func (p *production) documents(format object.KeyFormat) (all []bson.D) {
	for name, documents := range p.objects {
		laid := maps.Clone(documents)
		if newest := documents[newestOf(documents)]; laid[master] == nil && newest != nil && (format == object.V0 || !newest.IsDeleteMarker()) {
			laid[master] = newest
		}
		for versionID, m := range laid {
			all = append(all, bson.D{{Key: "_id", Value: format.DocumentID(name, versionID)}, {Key: "value", Value: m.BSON()}})
		}
	}
	return all
}

func TestRandomHistoriesMatchAndRandomDamageIsFoundExactlyAndRepaired(t *testing.T) {
	t.Parallel()
	s := newSites(t, object.V1, object.V1)
	for seed := range uint64(8) {
		var fixture struct {
			Buckets []json.RawMessage
			Entries []struct{ JSON json.RawMessage }
		}
		if err := json.Unmarshal(model.Generate(seed, model.Options{Mode: "dr", Buckets: 1, Objects: 60, Entries: 500}).Fixture, &fixture); err != nil {
			t.Fatal(err)
		}
		record := must(rawdoc.FromJSON(fixture.Buckets[0]))
		b, sourceFormat := must(object.ParseBucket(record)), []object.KeyFormat{object.V0, object.V1}[seed%2]
		t.Logf("seed %d: %s to %s", seed, sourceFormat, b.Format)
		p := production{bucket: b.Name, objects: map[string]map[string]*object.Metadata{}}
		for _, entry := range fixture.Entries {
			p.play(entry.JSON)
		}
		s.addBucket(s.sink, record)
		s.addBucket(s.source, sample.Bucket(b.Name, sourceFormat))
		must(s.source.DB.Collection(b.Name).InsertMany(t.Context(), p.documents(sourceFormat)))
		s.stream(p.stream...)
		only := Options{Buckets: []string{b.Name}}
		s.expect(only)

		var damage []string
		random := rand.New(rand.NewPCG(seed, 1))
		for _, name := range slices.Sorted(maps.Keys(p.objects)) {
			if f := s.damage(random, b, name, p.objects[name]); f.Kind != "" {
				damage = append(damage, brief(f))
			}
		}
		if len(damage) < 20 {
			t.Fatalf("only %d documents were damaged", len(damage))
		}
		s.expect(only, damage...)
		s.expect(s.repairing(Options{Buckets: only.Buckets, DeleteExtra: true}), repaired(damage)...)
		s.expect(only)
	}
}

// damage may spoil one document of an object, and returns what must be found.
func (s *sites) damage(random *rand.Rand, b *object.Bucket, name string, documents map[string]*object.Metadata) Finding {
	if len(documents) == 0 {
		return Finding{}
	}
	at := slices.Sorted(maps.Keys(documents))[random.IntN(len(documents))]
	id, masterID := b.Format.DocumentID(name, at), b.Format.DocumentID(name, master)
	stored, current := read(s.sink, b.Name, id), read(s.sink, b.Name, masterID)
	switch choice := random.IntN(6); {
	case choice == 0:
		set(s.sink, b.Name, id, nil)
		return Finding{Kind: Missing, Key: name, VersionID: at}
	case choice == 1:
		set(s.sink, b.Name, id, stored.With(text("content-md5", "damaged")).BSON())
		return Finding{Kind: Different, Key: name, VersionID: at, Fields: []string{"content-md5"}}
	case choice == 2:
		set(s.sink, b.Name, id, stored.With(object.Field{Name: "tags", Value: rawdoc.Document(text("damaged", "yes"))}).BSON())
		return Finding{Kind: Different, Key: name, VersionID: at, Fields: []string{"tags"}}
	case choice == 3:
		const extraID = "98199999990002~"
		if alone := documents[master]; alone != nil && alone.VersionID() > extraID {
			return Finding{} // it would hide the null version as well
		}
		set(s.sink, b.Name, b.Format.DocumentID(name, extraID), stored.With(text("versionId", extraID)).BSON())
		return Finding{Kind: Extra, Key: name, VersionID: extraID}
	case choice == 4 && documents[master] == nil:
		if current == nil {
			set(s.sink, b.Name, masterID, stored.BSON())
		} else {
			set(s.sink, b.Name, masterID, nil)
		}
		return Finding{Kind: WrongMaster, Key: name}
	default:
		return Finding{}
	}
}
