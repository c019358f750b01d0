package rawdoc_test

import (
	"testing"

	"mongo-processor/internal/rawdoc"
)

func FuzzAWrapperGivesWellFormedBSON(f *testing.F) {
	for _, wrapper := range []string{
		`{"$numberLong":"1.5"}`, `{"$numberInt":"3000000000"}`, `{"$oid":"0123456789abcdef01234567"}`, `{"$oid":1}`,
		`{"$binary":{"base64":"AA==","subType":"02"}}`, `{"$regularExpression":{"pattern":"\u0000","options":""}}`,
		`{"$code":"f","$scope":{"a":{"$minKey":1}}}`, `{"$code":1,"$scope":2}`, `{"$timestamp":{"t":1,"i":1}}`, `{"$undefined":true}`,
	} {
		f.Add(wrapper, true)
	}
	f.Fuzz(func(t *testing.T, wrapper string, exact bool) {
		if doc, err := (rawdoc.Dialect{Exact: exact}).FromJSON([]byte(`{"value":{"f":` + wrapper + `}}`)); err == nil {
			if inner, ok := rawdoc.Get(doc, "value").DocumentOK(); doc.Validate() != nil || ok && inner.Validate() != nil {
				t.Errorf("%s gives %x", wrapper, []byte(doc))
			}
		}
	})
}
