package conformance_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/lab/conformance"
)

const emptyCase = "name: n\nmode: dr\nentries: []\nwant: {}\n"

func parse(t *testing.T, text string) *conformance.Case {
	t.Helper()
	c, err := conformance.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestCasesAreFoundAtAnyDepthAmongOtherFiles(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{
		"README.md": {Data: []byte("# Cases")}, ".git/x.json": {}, "._a.json": {}, "empty/notes.txt": {},
		"a.JSON":        {Data: []byte("\uFEFF" + `{"name":"n","mode":"dr","entries":[],"want":{}}`)},
		"deep/er/b.yml": {Data: []byte(emptyCase)},
	}); err != nil {
		t.Fatal(err)
	}
	for name, count := range map[string]int{".": 2, "deep/er/b.yml": 1} {
		if cases, err := conformance.Load(filepath.Join(dir, name)); err != nil || len(cases) != count {
			t.Errorf("%s: got %d cases, %v", name, len(cases), err)
		}
	}
	for name, want := range map[string]string{"empty": "empty: no cases", "none": "none: cannot be read"} {
		if _, err := conformance.Load(filepath.Join(dir, name)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAMalformedCaseIsNamedWithItsField(t *testing.T) {
	entries := func(list string) string { return strings.Replace(emptyCase, "[]", list, 1) }
	for text, want := range map[string]string{
		"":                                    "name: missing",
		"[1]":                                 "the case: must be a map",
		`{"name": }`:                          "line 1",
		emptyCase + "wants: {}":               `the case: unknown key "wants"`,
		emptyCase + "backbeat: maybe":         `backbeat: "maybe" is not one of`,
		emptyCase + "locations: [a]":          "locations: must be a map",
		emptyCase + "buckets: [{value: {}}]":  "buckets[0]._id: must be text",
		emptyCase + "stored: {b: [{_id: k}]}": "stored.b[0].value: must be a map",
		emptyCase + "stored: {b: [{x: 1}]}":   `stored.b[0]: unknown key "x"`,
		emptyCase + "stored: {b: [&d {_id: k, value: {}}, *d]}": `stored.b[1]._id: "k" is there twice`,
		strings.Replace(emptyCase, "dr", "x", 1):                `mode: unknown mode "x"`,
		strings.Replace(emptyCase, "dr", "''", 1):               "mode: missing",
		strings.Replace(emptyCase, "want: {}", "", 1):           "want: missing",
		emptyCase + "match: some":                               `match: "some" is not one of`,
		entries("[{outcome: lost, text: x}]"):                   `entries[0].outcome: "lost" is not one of`,
		entries("[{outcome: parked}]"):                          "entries[0]: needs exactly one of",
		entries("[{outcome: parked, text: 1}]"):                 "entries[0].text: must be text",
		entries("[{outcome: parked, base64: a}]"):               "entries[0].base64: illegal base64",
	} {
		_, err := conformance.LoadFS(fstest.MapFS{"dr/a.yaml": {Data: []byte(text)}})
		if want = filepath.FromSlash("dr/a.yaml: ") + want; err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestAnEntryReachesThePipelineWithItsFaults(t *testing.T) {
	deep := strings.Repeat("[", 500) + strings.Repeat("]", 500)
	for _, c := range []struct{ entry, asObject, asString string }{
		{`"json": null`, `null`, `null`},
		{`"json": ` + deep, deep, deep},
		{`"json": {"value": 5, "Value": {}}`, `{"value":5,"Value":{}}`, `{"value":5,"Value":{}}`},
		{`"json": {"value": "{"}`, `{"value":"{"}`, `{"value":"{"}`},
		{`"json": {"value": "{\"a\":\"\ud800\"}"}`, `{"value":"{\"a\":\"\ud800\"}"}`, `{"value":"{\"a\":\"\ud800\"}"}`},
		{`"json": {"value": "{\"a\":1.0}"}`, `{"value":{"a":1.0}}`, `{"value":"{\"a\":1.0}"}`},
		{
			`"json": {"value": {"\ud800": "<", "\u0000": 1, "\u0000": 2}, "key": 1, "key": 2}`,
			`{"value":{"\ud800":"<","\u0000":1,"\u0000":2},"key":1,"key":2}`,
			`{"value":"{\"\\ud800\":\"<\",\"\\u0000\":1,\"\\u0000\":2}","key":1,"key":2}`,
		},
		{`"text": "{\"value\": {}}"`, `{"value": {}}`, `{"value": {}}`},
		{`"text": ""`, ``, ``},
		{`"base64": ""`, ``, ``},
		{`"base64": "/w=="`, "\xff", "\xff"},
	} {
		loaded := parse(t, `{"name":"n","mode":"dr","want":{},"entries":[{"outcome":"parked",`+c.entry+`}]}`)
		for form, want := range map[conformance.Form]string{conformance.AsObject: c.asObject, conformance.AsString: c.asString} {
			if got := loaded.Values(form)[0]; got == nil || string(got) != want {
				t.Errorf("%.80s as %s: got %q, want %q", c.entry, form, got, want)
			}
		}
	}
}

func TestEveryDepartureIsReportedButAMastersOriginOp(t *testing.T) {
	c := parse(t, `{"name":"n","mode":"dr","entries":[],"want":{"b":[
		{"_id":"k","value":{"originOp":"a","n":1}}, {"_id":"k\u0000v","value":{"originOp":"a"}}, {"_id":"lost","value":{}}]}}`)
	contents := conformance.Contents{"stray": nil}
	for _, doc := range []bson.M{
		{"_id": "k", "value": bson.M{"originOp": "b", "n": int64(1)}, "extra": true},
		{"_id": "k\x00v", "value": bson.M{"originOp": "b"}},
		{"_id": "unwanted", "value": bson.M{}},
	} {
		raw, err := bson.Marshal(doc)
		if err != nil {
			t.Fatal(err)
		}
		contents["b"] = append(contents["b"], raw)
	}
	var got []string
	for _, difference := range c.Compare(contents) {
		got = append(got, difference.String())
	}
	if diff := cmp.Diff([]string{
		`stray: want no such collection, got one`,
		`b "k": extra: want (absent), got true`,
		`b "k": value.n: want 1 (32-bit integer), got 1 (64-bit integer)`,
		`b "k\x00v": value.originOp: want "a", got "b"`,
		`b "lost": want a document, got none`,
		`b "unwanted": want no document, got one`,
	}, got); diff != "" {
		t.Error(diff)
	}
}
