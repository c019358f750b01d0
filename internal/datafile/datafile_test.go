package datafile_test

import (
	"encoding/json"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"mongo-processor/internal/datafile"
)

func convertsTo(t *testing.T, text, want string) {
	t.Helper()
	if got, err := datafile.ToJSON([]byte(text)); err != nil || string(got) != want {
		t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
	}
}

func TestOrderAndNumberSpellingSurviveEveryWayOfSaving(t *testing.T) {
	const want = `{"z":1.0,"a":[9007199254740993,1e3,true,null],"é":"<😀>"}`
	for _, text := range []string{
		"{\n\t\"z\": 1.0,\n\t\"a\": [9007199254740993, 1e3, true, null],\n\t\"é\": \"<😀>\"\n}\n",
		"---\nz: 1.0 # a comment\na:\n  - 9007199254740993\n  - 1e3\n  - True\n  - ~\né: <😀>\n---\n",
	} {
		for _, ending := range []string{"\n", "\r\n", "\r"} {
			text := strings.ReplaceAll(text, "\n", ending)
			convertsTo(t, text, want)
			convertsTo(t, "\uFEFF"+text, want)
			for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
				for _, mark := range []unicode.BOMPolicy{unicode.UseBOM, unicode.IgnoreBOM} {
					encoded, err := unicode.UTF16(order, mark).NewEncoder().String(text)
					if err != nil {
						t.Fatal(err)
					}
					convertsTo(t, encoded, want)
				}
			}
		}
	}
}

func TestOwnKeysWinOverMergedOnesAndEarlierMergesOverLater(t *testing.T) {
	convertsTo(t, "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {w: 3, <<: [*a, *b], x: 3}",
		`{"a":{"x":1,"y":1},"b":{"y":2,"z":2},"c":{"w":3,"x":3,"y":1,"z":2}}`)
}

func TestYAMLScalarsThatJSONLacksAreNotMisread(t *testing.T) {
	convertsTo(t, "[0x1F, 1_000, 0123, 2024-01-02, no, .inf, '1']", `[31,1000,"0123","2024-01-02","no",".inf","1"]`)
	convertsTo(t, "# nothing\n", "null")
}

func TestJSONIsReadAsNodeReadsIt(t *testing.T) {
	convertsTo(t, `{"a": 1, "b": "\ud800\/", "a": 2}`, `{"a":2,"b":"\ud800\/"}`)
}

var faults = map[string]string{
	"a:\n  b:\u00A0hunter2":               "line 2: it has a no-break space",
	"a:\n\u00A0\u00A0b: 1":                "line 2: it has a no-break space",
	"```yaml\na: 1\n```":                  "line 1: not valid YAML: remove this Markdown fence",
	"{\n\"a\": \"hunter2\",\n}":           "line 3, column 1: not valid JSON: remove the comma",
	"{\n\"a\": \"hunter2\"\n\"b\": 1}":    "line 3, column 1: not valid JSON: invalid character after object key:value pair",
	"{\n// hunter2\n}":                    "line 2, column 1: not valid JSON: invalid character looking for beginning of object key string (JSON needs straight double quotes and plain spaces, and has no comments",
	"{\"a\": hunter2}":                    "line 1, column 7: not valid JSON: invalid character looking for beginning of value",
	"{\"a\": “hunter2”}":                  "straight double quotes",
	`{"a": "\hunter2"}`:                   "invalid character in string escape code",
	"{\"a\": \"hunter2\n}":                "line 1, column 15: not valid JSON: invalid character in string literal",
	"{\"a\": [\n1":                        "line 2, column 1: not valid JSON: unexpected end",
	"a:\n  b: 1\n\tc: hunter2\n":          "line 3: not valid YAML: it is indented with a tab",
	"a: 1\nb: *hunter2\nc: 1":             "line 2: not valid YAML: a leading * refers to an anchor",
	"a: 1\nb: !hunter2":                   "line 2: YAML takes a leading ! for a tag",
	"a: @hunter2":                         "line 1: not valid YAML",
	"a:\n  b:\n    c: 1\n   d: 2\ne: 1\n": "line 4: not valid YAML",
	"a: 1\nb: 2\na: hunter2":              "line 3: the key was already given on line 1",
	"a: {{ hunter2 }}":                    "template",
	"a: 1\n---\nb: 2":                     "line 2: a second YAML document",
	"a: &a [*a]":                          "refers to itself",
	"<<: hunter2":                         "line 1: << needs a map",
	"a: 1\nb: hunter2\xe9":                "line 2: the text is not UTF-8",
}

func TestAFaultGivesItsLineAndCauseButNoValue(t *testing.T) {
	for text, want := range faults {
		_, err := datafile.Parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestTextCanBeSavedAgainAsItWas(t *testing.T) {
	for _, original := range []string{"a: é\n", "\uFEFFa: 1\r\nb: 2\r\n", "a: 1\r", "\xff\xfea\x00\r\x00\n\x00", "\x00a\x00\n"} {
		text, err := datafile.Text([]byte(original))
		if err != nil {
			t.Fatal(err)
		}
		if saved, err := datafile.SavedLike([]byte(original), text); err != nil || string(saved) != original {
			t.Errorf("%q became %q, %v", original, saved, err)
		}
	}
}

func FuzzWhateverIsAcceptedBecomesValidJSON(f *testing.F) {
	for text := range faults {
		f.Add([]byte(text))
	}
	f.Add([]byte(`a: [1, !!int "2", !!float null, {b: c}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if converted, err := datafile.ToJSON(data); err == nil && !json.Valid(converted) {
			t.Errorf("%q became %q", data, converted)
		}
	})
}
