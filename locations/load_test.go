package locations_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mongo-processor/locations"
)

func load(t *testing.T, content string) (locations.Set, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "locationConfig.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return locations.Load(path)
}

func TestOnlyLocationsMarkedIsCRRAreRemote(t *testing.T) {
	set, err := load(t, "\uFEFFwest: &far {type: crr, isCRR: true, details: {secretKey: hunter2}}\r\n"+
		"east: {<<: *far, isCRR: 'TRUE'}\r\ntape: {type: dmf, isCold: yes, isCRR: null}\r\n")
	if err != nil {
		t.Fatal(err)
	}
	want := locations.Set{"west": {Type: "crr", IsCRR: true}, "east": {Type: "crr", IsCRR: true}, "tape": {Type: "dmf", IsCold: true}}
	if diff := cmp.Diff(want, set); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{"east", "west"}, set.Remote()); diff != "" {
		t.Error(diff)
	}
	if !set.IsRemote("west") || set.IsRemote("tape") || set.IsRemote("unknown") {
		t.Error("only west and east should be remote")
	}
}

func TestAnEmptyMapIsValid(t *testing.T) {
	if set, err := load(t, "{}"); err != nil || len(set) != 0 {
		t.Errorf("got %v, %v", set, err)
	}
}

func TestFaultsAreGivenByLineWithoutTheirValues(t *testing.T) {
	for content, want := range map[string]string{
		"":                                  "write {} for no locations",
		"- hunter2":                         "line 1: must be a map from name to location, not a list",
		"a: {}\nb: hunter2":                 `line 2: location "b": must be a map`,
		"a: 1\nb:\n  isCRR: hunter2":        `line 3: location "b": isCRR must be true or false`,
		"a:\n  isCrr: true":                 `line 2: location "a": "isCrr" must be spelt "isCRR"`,
		"{\"a\": {\n\"details\": hunter2}}": "line 2, column 12: not valid JSON",
	} {
		_, err := load(t, content)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}
