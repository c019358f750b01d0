package traces_test

import (
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/lab/traces"
	"mongo-processor/internal/rawdoc"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestMongoDBAndMemoryHoldTheSameDocumentAfterEachWrite(t *testing.T) {
	db, memory := testenv.MongoDB(t).DB, traces.Database{}
	for _, w := range traces.Join(traces.Named("buckets-v0"), traces.Named("delete-newest-v1"), traces.Named("cold-v0")).Writes {
		if err := w.Replay(t.Context(), db); err != nil {
			t.Fatal(err)
		}
		memory.Apply(w)
		stored, _ := db.Collection(w.Collection).FindOne(t.Context(), bson.M{"_id": w.ID}).Raw()
		if want := memory[w.Collection][w.ID]; !slices.Equal(stored, want) {
			t.Fatalf("after %s of %q in step %s, MongoDB has\n%s\nand memory\n%s", w.Op, w.ID, w.Step, stored, want)
		}
	}
}

func TestJoinedTracesKeepEveryDocumentInBucketsOfTheirOwn(t *testing.T) {
	all := traces.All()
	joined := traces.Join(all...).Final()
	for _, trace := range all {
		bucket := "photos-" + trace.Name
		if got, want := len(joined[bucket]), len(trace.Final()["photos"]); got != want {
			t.Errorf("%s has %d documents, want %d", bucket, got, want)
		}
		if got := rawdoc.Text(joined["__metastore"][bucket].Lookup("value", "name")); got != bucket {
			t.Errorf("the record of %s names %q", bucket, got)
		}
	}
}

func TestAnEntryIsTheWholeDocumentUnderItsPlainKey(t *testing.T) {
	var got []string
	for _, w := range traces.Named("delete-newest-v1").Writes {
		if entry, ok := w.Entry(); ok && strings.HasPrefix(w.Step, "6 ") {
			doc, err := rawdoc.FromJSON(entry.Value)
			if err != nil {
				t.Fatal(err)
			}
			value := rawdoc.Get(doc, "value")
			got = append(got, string(entry.Key), rawdoc.Text(doc.Lookup("type")), rawdoc.Text(doc.Lookup("key")))
			if rawdoc.IsSet(rawdoc.Member(value, "isPHD")) {
				got = append(got, "placeholder of "+rawdoc.Text(rawdoc.Member(value, "owner-display-name")))
			}
		}
	}
	want := []string{
		"photos/k", "put", "k", "placeholder of alice",
		"photos/k", "del", "k\x0098201723306458999999RG001  21021.115",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
