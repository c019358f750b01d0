package mode_test

import (
	"reflect"
	"strings"
	"testing"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/locations"
	"mongo-processor/mode"
	"mongo-processor/object"
)

var known = locations.Set{"production": {IsCRR: true}}

func TestAModeIsPickedByNameAndDefaultsToIngestion(t *testing.T) {
	for name, want := range map[string]mode.ProcessorMode{
		"": mode.Ingestion{}, "ingestion": mode.Ingestion{}, "dr": mode.DR{Locations: known}, "DR": mode.DR{Locations: known},
	} {
		if got, err := mode.ByName(name, known); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %#v, %v", name, got, err)
		}
	}
	if _, err := mode.ByName("backup", known); err == nil || !strings.Contains(err.Error(), `"backup": use "ingestion" or "dr" or "mirror"`) {
		t.Errorf("got %v", err)
	}
}

func TestEveryListedNameGivesAModeOfItsOwnAndTheFirstIsTheDefault(t *testing.T) {
	seen := map[reflect.Type]string{}
	for _, name := range mode.Names() {
		m, err := mode.ByName(name, known)
		if err != nil || seen[reflect.TypeOf(m)] != "" {
			t.Errorf("%q: got %#v, %v", name, m, err)
		}
		seen[reflect.TypeOf(m)] = name
	}
	if unstated, _ := mode.ByName("", known); seen[reflect.TypeOf(unstated)] != mode.Names()[0] {
		t.Errorf("the default is %#v, but the names are %q", unstated, mode.Names())
	}
}

func metadata(t *testing.T, text string) *object.Metadata {
	t.Helper()
	raw, err := rawdoc.FromJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	m, err := object.NewMetadata(raw)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestReplacingADocumentKeepsOnlyALocalizedCopyOfTheSameContent(t *testing.T) {
	const remote, local = `"dataStoreName":"production","location":[1],"archive":{}}`, `"dataStoreName":"here","location":[2]}`
	dr := mode.DR{Locations: known}
	for name, c := range map[string]struct{ want, stored, result string }{
		"a localized version":    {`{"versionId":"1","new":1,` + remote, `{"versionId":"1",` + local, `{"versionId":"1","new":1,` + local},
		"a localized object":     {`{"content-md5":"a",` + remote, `{"content-md5":"a",` + local, `{"content-md5":"a",` + local},
		"an overwritten object":  {`{"content-md5":"b",` + remote, `{"content-md5":"a",` + local, `{"content-md5":"b",` + remote},
		"another version":        {`{"versionId":"2",` + remote, `{"versionId":"1",` + local, `{"versionId":"2",` + remote},
		"a version still remote": {`{"versionId":"1",` + local, `{"versionId":"1",` + remote, `{"versionId":"1",` + local},
	} {
		got := dr.KeepLocalized(metadata(t, c.want), metadata(t, c.stored))
		if differences := rawdoc.Diff(metadata(t, c.result).BSON(), got.BSON()); len(differences) > 0 {
			t.Errorf("%s: %v", name, differences)
		}
	}
	if m := metadata(t, `{`+local); dr.KeepLocalized(nil, m) != nil || dr.KeepLocalized(m, nil) != m {
		t.Error("with either side missing, what is wanted must stand")
	}
}
