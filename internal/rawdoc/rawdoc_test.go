package rawdoc_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
)

func convert(t *testing.T, text string) bson.Raw {
	t.Helper()
	doc, err := rawdoc.FromJSON([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return doc
}

// conversions maps a field of the metadata to its canonical Extended JSON.
var conversions = map[string]string{
	`2147483647`:                          `{"$numberInt":"2147483647"}`,
	`-2147483648`:                         `{"$numberInt":"-2147483648"}`,
	`2147483648`:                          `{"$numberDouble":"2.147483648E+09"}`,
	`1.0e2`:                               `{"$numberInt":"100"}`,
	`0.5`:                                 `{"$numberDouble":"0.5"}`,
	`1e999`:                               `{"$numberDouble":"Infinity"}`,
	`{"$numberLong":"5"}`:                 `{"$numberInt":"5"}`,
	`{"$numberDouble":"5.0"}`:             `{"$numberInt":"5"}`,
	`[{"$numberDouble":"0.5"}]`:           `[{"$numberDouble":"0.5"}]`,
	`{"$numberLong":"4294967296"}`:        `{"$numberDouble":"4.294967296E+09"}`,
	`{"$numberInt":"1","$numberInt":"2"}`: `{"$numberInt":"2"}`,
	`{"$date":1500}`:                      `{"$date":{"$numberLong":"1500"}}`,
	`{"$date":{"$numberLong":"-9999999999"}}`: `{"$date":{"$numberLong":"-9999999999"}}`,
	`{"$date":"1970-01-01T01:00:01.5+01:00"}`: `{"$date":{"$numberLong":"1500"}}`,
	`{"$date":"soon"}`:                        `{"$date":"soon"}`,
	`{"$date":1,"and":null}`:                  `{"$date":{"$numberInt":"1"},"and":null}`,
	`"1970-01-01T00:00:00Z"`:                  `"1970-01-01T00:00:00Z"`,
	`{"a":true,"b":null,"\u0061":false}`:      `{"a":false,"b":null}`,
	`"\ud83d\ude00\u00e9\/"`:                  `"😀é/"`,
}

func TestNumbersDatesAndRepeatedNamesBecomeWhatZenkoStores(t *testing.T) {
	for text, want := range conversions {
		got, err := bson.MarshalExtJSON(convert(t, `{"value":{"x":`+text+`}}`), true, false)
		if err != nil || string(got) != `{"value":{"x":`+want+`}}` {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestTheLastOfTwoNamesWinsAmongManyFields(t *testing.T) {
	var text strings.Builder
	for i := range 200 {
		fmt.Fprintf(&text, `"f%d":0,`, i)
	}
	doc := convert(t, `{`+text.String()+`"f150":1}`)
	if elements, _ := doc.Elements(); len(elements) != 200 || doc.Lookup("f150").Int32() != 1 {
		t.Errorf("got %s", doc)
	}
}

func TestADiffGivesInnermostPathsAndTypesButIgnoresOrder(t *testing.T) {
	a := convert(t, `{"same":{"x":1,"y":2},"list":[{"size":1}],"gone":null,"n":5}`)
	b, err := bson.Marshal(bson.M{"n": 5.0, "new": "x", "list": bson.A{bson.M{"size": 2}}, "same": bson.D{{Key: "y", Value: 2}, {Key: "x", Value: 1}}})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, d := range rawdoc.Diff(a, b) {
		left, right := d.Sides()
		got = append(got, d.Path+": "+left+" | "+right)
	}
	want := []string{"gone: null | (absent)", "list.0.size: 1 | 2", "n: 5 (32-bit integer) | 5.0 (double)", `new: (absent) | "x"`}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// plain returns v as encoding/json would hold it.
func plain(v bson.RawValue) any {
	switch v.Type {
	case bson.TypeEmbeddedDocument:
		fields := map[string]any{}
		for name, value := range rawdoc.Fields(v.Value) {
			if _, repeated := fields[string(name)]; repeated {
				return "a repeated name"
			}
			fields[string(name)] = plain(value)
		}
		return fields
	case bson.TypeArray:
		items := []any{}
		for _, item := range rawdoc.Items(v) {
			items = append(items, plain(item))
		}
		return items
	case bson.TypeString:
		return v.StringValue()
	case bson.TypeBoolean:
		return v.Boolean()
	}
	if n, ok := rawdoc.Number(v); ok {
		return n
	}
	return nil
}

func FuzzConversionAgreesWithEncodingJSON(f *testing.F) {
	for text := range conversions {
		f.Add([]byte(`{"value": {"x": ` + text + "}}\n"))
	}
	for _, text := range []string{`{"a":01}`, `{"a":[1,]}`, `{"a":"\x"}`, `{"a":-}`, `{"\u0000":"\ud800"}`, `{"a":` + strings.Repeat("[", 70)} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, err := rawdoc.FromJSON(data)
		isObject := json.Valid(data) && bytes.TrimSpace(data)[0] == '{'
		if (doc != nil) != isObject && (isObject || err == nil) {
			t.Fatalf("encoding/json says %v of its being an object; got error %v", isObject, err)
		}
		if doc != nil && doc.Validate() != nil {
			t.Fatal(doc.Validate())
		}
		mayBeFlawed := !utf8.Valid(data) || bytes.Contains(data, []byte(`\u`)) || len(data) > 2*rawdoc.MaxDepth
		if isObject && err != nil && !mayBeFlawed {
			t.Fatal(err)
		}
		var want any
		if err != nil || json.Unmarshal(data, &want) != nil || strings.Contains(fmt.Sprint(want), "[$") {
			return // flawed, a number beyond a double, or perhaps Extended JSON
		}
		if got := plain(bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: doc}); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, want %#v", got, want)
		}
	})
}
