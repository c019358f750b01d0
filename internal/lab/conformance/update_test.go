package conformance_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"mongo-processor/fixtures"
	"mongo-processor/internal/lab/conformance"
	"mongo-processor/internal/ops/job"
)

// untouched is a case in which nothing happens, so its stored documents are the result.
const untouched = `# Before.
name: n
mode: dr
entries:   []  # none
stored:
  b:
    - {_id: k, value: &k {n: 1, tags: {a: x}, parts: [{size: 5368709120, at: y}]}}
`

func TestAPartialCaseComparesOnlyWhatItStates(t *testing.T) {
	for value, want := range map[string]string{
		`{}`:                            ``,
		`{n: 1, parts: [{at: y}]}`:      ``,
		`{gone: null, tags: {b: null}}`: ``,
		`{n: 2}`:                        `b "k": value.n: want 2, got 1`,
		`{n: null}`:                     `b "k": value.n: want null, got 1`,
		`{gone: 1}`:                     `b "k": value.gone: want 1, got null`,
		`{tags: {}}`:                    `b "k": value.tags.a: want (absent), got "x"`,
		`{parts: [{at: y}, 2]}`:         `b "k": value.parts.1: want 2, got (absent)`,
		`{}}, {_id: j, value: {}`:       `b "j": want a document, got none`,
	} {
		text := untouched + "want: {b: [{_id: k, value: " + value + "}]}\n"
		if got := differences(t, text+"match: partial"); got != want {
			t.Errorf("%s: got %q, want %q", value, got, want)
		}
		if differences(t, text) == "" {
			t.Errorf("%s passes without match: partial", value)
		}
	}
	if got := differences(t, untouched+"want: {}\nmatch: partial"); got != `b "k": want no document, got one` {
		t.Errorf("an unlisted document gave %q", got)
	}
}

func differences(t *testing.T, text string) string {
	t.Helper()
	failure, err := parse(t, text).Run(t.Context(), &conformance.Memory{})
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	if failure != nil {
		for _, difference := range failure.Differences {
			found = append(found, difference.String())
		}
	}
	return strings.Join(found, "; ")
}

func update(t *testing.T, text string) (after string, result conformance.Result, _ error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "case.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	runErr := conformance.Suite{Path: &file, Update: true}.Run(t.Context(), job.Env{Stdout: &out, JSON: true})
	if runErr == nil || errors.Is(runErr, job.ErrNo) {
		runErr = json.Unmarshal(out.Bytes(), &result)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(data), result, runErr
}

const (
	filledIn = `want:
  b:
    - _id: k
      value:
        n: 1
        tags:
          a: x
        parts:
          - size: 5368709120
            at: y
`
	untouchedJSON = "{\n\t\"name\": \"n\", \"mode\":\"dr\", \"entries\": [],\n\t\"stored\": {\"b\": [{\"_id\":\"\\u007fk\",\"value\":{\"n\":1.5}}]}"
	filledInJSON  = "\"want\": {\n\t\t\"b\": [\n\t\t\t{\"_id\":\"\\u007fk\",\"value\":{\"n\":1.5}}\n\t\t]\n\t}"
)

var updates = map[string]struct{ before, after string }{
	"no want":         {untouched + "\n# After.", untouched + filledIn + "\n# After."},
	"no last newline": {strings.TrimSpace(untouched), untouched + filledIn},
	"a blank want":    {untouched + "# Why.\nwant:\n\n# Next.\nabout: it\n", untouched + "# Why.\n" + filledIn + "\n# Next.\nabout: it\n"},
	"comments and aliases": {
		untouched + "want: # all\n  b:\n    # Gone.\n    - {_id: j, value: {}}\n    # Stays.\n    - _id: k\n      value:\n        <<: *k\n        n: 2 # the point\n        old: 1\n    # Last.\n...\n",
		untouched + "want: # all\n  b:\n    # Stays.\n    - _id: k\n      value:\n        <<: *k\n        n: 1 # the point\n    # Last.\n...\n",
	},
	"an anchor in a document that goes": {
		untouched + "want:\n  b:\n    - {_id: j, value: &j {<<: *k}}\n    - {_id: k, value: *j}\n",
		untouched + "want:\n  b:\n    - {_id: k, value: &j {<<: *k}}\n",
	},
	"partial": {
		untouched + "match: partial\nwant: {b: [{_id: k, value: {n: 2, gone: 1}}]}\n",
		untouched + "match: partial\nwant: {b: [{_id: k, value: {n: 1, gone: null}}]}\n",
	},
	"flow": {
		"{name: n, mode: dr, entries: [], stored: {b: [{_id: k, value: {}}]}} # Note.\n",
		"{name: n, mode: dr, entries: [], stored: {b: [{_id: k, value: {}}]}, want: {b: [{_id: k, value: {}}]}} # Note.\n",
	},
	"JSON without want": {untouchedJSON + "\n}\n", untouchedJSON + ",\n\t" + filledInJSON + "\n}\n"},
	"JSON":              {untouchedJSON + `, "want": {}, "about": "it"}`, untouchedJSON + ", " + filledInJSON + `, "about": "it"}`},
}

func TestUpdateChangesWantAndNothingElse(t *testing.T) {
	windows := func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }
	for name, c := range updates {
		for before, want := range map[string]string{c.before: c.after, windows(c.before): windows(c.after)} {
			got, result, err := update(t, before)
			if diff := cmp.Diff(want, got); diff != "" || err != nil || !result.Passed || !result.Updated {
				t.Errorf("%s: %+v, %v\n%s", name, result, err, diff)
			}
			if again, result, _ := update(t, got); again != got || result.Updated {
				t.Errorf("%s: a second update changed the file", name)
			}
		}
	}
}

func TestUpdateLeavesAFileWhoseInputLeansOnWant(t *testing.T) {
	const text = "name: n\nmode: dr\nwant: {b: [&d {_id: k, value: {}}], c: [*d]}\nentries: []\nstored: {c: [*d]}\nabout: x\n"
	if _, result, err := update(t, text); err != nil || !result.Passed {
		t.Errorf("the anchor could move: %+v, %v", result, err)
	}
	const leaning = "name: n\nmode: dr\nwant: {b: [&d {_id: k, value: {}}]}\nentries: []\nstored: {c: [*d]}\n"
	if got, _, err := update(t, leaning); got != leaning || err == nil || !strings.Contains(err.Error(), "move it to the end") {
		t.Errorf("got %v, and the file is\n%s", err, got)
	}
}

func TestUpdateKeepsAWrongOutcomeAFailure(t *testing.T) {
	if _, result, err := update(t, "name: n\nmode: dr\nentries: [{outcome: written, text: x}]\n"); err != nil || result.Passed {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestUpdateRebuildsTheWantOfEveryBuiltInCase(t *testing.T) {
	names, err := fs.Glob(fixtures.FS, "*/*")
	if err != nil || len(names) == 0 {
		t.Fatal(names, err)
	}
	want := regexp.MustCompile(`(?s)\nwant:.*|,\s*"want":.*\S\s*(\n})`)
	for _, name := range names {
		data, err := fixtures.FS.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		if _, result, err := update(t, want.ReplaceAllString(string(data), "$1")); err != nil || !result.Passed || !result.Updated {
			t.Errorf("%s: %+v, %v", name, result, err)
		}
	}
}

func FuzzAnUpdatedCaseLoadsOrIsLeftAlone(f *testing.F) {
	for _, c := range updates {
		f.Add(c.before)
	}
	f.Fuzz(func(t *testing.T, text string) {
		after, _, err := update(t, text)
		if _, parseErr := conformance.Parse([]byte(after)); parseErr != nil && (err == nil || after != text) {
			t.Errorf("%q became %q: %v", text, after, parseErr)
		}
	})
}
