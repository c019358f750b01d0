package rawdoc_test

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"mongo-processor/internal/rawdoc"
)

func FuzzAStringOrAFieldIsCutOutAsEncodingJSONDoesIt(f *testing.F) {
	for _, seed := range []string{
		`""`, ` "a\n\u00e9\"" `, `"a" b`, `"\ud800"`, `"open`, `{}`, `{"p":1,"p":[{"p":"]"}]}`,
		`{ "a" : {"p":1} , "\u0070" : "}" , "b":null}`, `{"p":-1.5e3}`, `{"q":true}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var text *string
		isString := json.Unmarshal(data, &text) == nil && text != nil
		if got, ok := rawdoc.Unquote(data); ok != isString || ok && utf8.Valid(got) && string(got) != *text {
			t.Fatalf("unquoted as %q, %v", got, ok)
		}
		var fields map[string]json.RawMessage
		if doc, _ := rawdoc.FromJSON(data); doc != nil && json.Unmarshal(data, &fields) == nil {
			if got := rawdoc.MemberText(data, "p"); !bytes.Equal(got, fields["p"]) {
				t.Fatalf("got %s, want %s", got, fields["p"])
			}
		}
	})
}
