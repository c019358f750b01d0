package traces_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/lab/traces"
	"mongo-processor/internal/rawdoc"
)

func generate(seed uint64, calls int) traces.Trace {
	var trace traces.Trace
	g := traces.NewGenerator(seed)
	for range calls {
		trace.Writes = append(trace.Writes, g.Next()...)
	}
	trace.Writes = append(trace.Writes, g.Rest()...)
	return trace
}

// kinds sorts the writes to objects by all that capture and the sink tell apart.
func kinds(traces ...traces.Trace) map[string]bool {
	found := map[string]bool{}
	for _, trace := range traces {
		for _, w := range trace.Writes {
			if _, isObject := w.Object(); !isObject {
				continue
			}
			kind := fmt.Sprint(w.Format, " ", w.Op, " version=", strings.Contains(w.ID, "\x00"), " dotted=", w.Set != nil && rawdoc.Get(w.Set, "value").Type == 0)
			for _, flag := range []string{"versionId", "isNull", "isDeleteMarker", "isPHD", "deleted"} {
				if rawdoc.IsSet(w.Document.Lookup("value", flag)) {
					kind += " " + flag
				}
			}
			found[kind] = true
		}
	}
	return found
}

func TestTheGeneratorMakesEveryKindOfWriteThatWasRecorded(t *testing.T) {
	made := kinds(generate(1, 8000))
	for _, kind := range slices.Sorted(maps.Keys(kinds(traces.All()...))) {
		if !made[kind] {
			t.Errorf("no %s", kind)
		}
	}
}

func TestASeedDecidesTheWritesAndBucketsComeBack(t *testing.T) {
	trace := generate(2, 1000)
	if !reflect.DeepEqual(trace, generate(2, 1000)) {
		t.Error("the same seed gave other writes")
	}
	lives := 0
	for _, w := range trace.Writes {
		if w.Op == traces.Create && w.Collection == "bucket-5" {
			lives++
		}
	}
	if lives < 2 {
		t.Errorf("bucket-5 was created %d times", lives)
	}
}

func TestCompareAllowsWhatAMirrorMayDifferInAndNoMore(t *testing.T) {
	document := func(id, value string) traces.Write {
		var doc bson.Raw
		if err := bson.UnmarshalExtJSON(fmt.Appendf(nil, `{"_id": "x", "vFormat": "v1", "value": {%s}}`, value), false, &doc); err != nil {
			t.Fatal(err)
		}
		return traces.Write{Op: traces.Insert, Collection: "b", ID: id, Document: doc}
	}
	in := func(collection string, w traces.Write) traces.Write {
		w.Collection = collection
		return w
	}
	site := func(writes ...traces.Write) traces.Database {
		db := traces.Database{"b": {}, "__usersbucket": {}, "__metastore": {"b": document("b", `"creationDate": "then"`).Document}}
		for _, w := range writes {
			db.Apply(w)
		}
		return db
	}
	const master, version = "\x7fMk", "\x7fVk\x001"
	marker := `"versionId": "1", "isDeleteMarker": true`
	for name, c := range map[string]struct {
		production, mirror traces.Database
		want               int
	}{
		"a master's originOp":    {site(document(master, `"originOp": "a"`)), site(document(master, `"originOp": "b"`)), 0},
		"a marker's copy":        {site(document(master, marker), document(version, marker)), site(document(version, marker)), 0},
		"a lone placeholder":     {site(document(master, `"isPHD": true`)), site(), 0},
		"a version's originOp":   {site(document(version, `"originOp": "a"`)), site(document(version, `"originOp": "b"`)), 1},
		"a null marker":          {site(document(master, marker)), site(), 1},
		"a placeholder, copied":  {site(document(master, `"isPHD": true`)), site(document(master, `"isPHD": true`)), 1},
		"a number's type":        {site(document(master, `"n": 1`)), site(document(master, `"n": 1.0`)), 1},
		"an extra document":      {site(), site(document(version, ``)), 1},
		"another record":         {site(), site(in("__metastore", document("b", `"creationDate": "now"`))), 1},
		"no line":                {site(in("__usersbucket", document("o..|..b", ``))), site(), 1},
		"no collection":          {site(), site(traces.Write{Op: traces.Drop, Collection: "b"}), 1},
		"a collection left over": {site(), site(traces.Write{Op: traces.Create, Collection: "c"}), 1},
	} {
		if got := traces.Compare(c.production, c.mirror); len(got) != c.want {
			t.Errorf("%s: %d differences, want %d: %v", name, len(got), c.want, got)
		}
	}
}
