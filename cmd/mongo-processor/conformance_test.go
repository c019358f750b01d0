package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/fixtures"
	"mongo-processor/internal/lab/testenv"
)

func runConformance(t *testing.T, wantStatus int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	if status := run(t.Context(), append([]string{"conformance"}, args...), nil, &out, &errs); status != wantStatus {
		t.Fatalf("exit status %d, want %d\n%s%s", status, wantStatus, &out, &errs)
	}
	return out.String(), errs.String()
}

// editedFixture writes a built-in case to a file, with its first old replaced.
func editedFixture(t *testing.T, old, replacement string) string {
	t.Helper()
	data, err := fixtures.FS.ReadFile("dr/legal-hold.yaml")
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "edited.yaml")
	if err := os.WriteFile(file, []byte(strings.Replace(string(data), old, replacement, 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestConformancePassesTheBuiltInCases(t *testing.T) {
	if out, _ := runConformance(t, exitDone); !strings.Contains(out, "ok    dr-legal-hold\n") || !strings.HasSuffix(out, " passed, 0 failed\n") {
		t.Error(out)
	}
}

func TestConformanceShowsTheFieldThatDiffers(t *testing.T) {
	file := editedFixture(t, "legalHold: true", "legalHold: false")
	out, _ := runConformance(t, exitNo, filepath.Dir(file))
	for _, want := range []string{"FAIL  dr-legal-hold (" + file, "entries[0]: outcome: want written, got duplicate", "value.legalHold: want true, got (absent)"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}

	out, _ = runConformance(t, exitNo, file, "--json")
	var row struct {
		Name        string
		Passed      bool
		Differences []struct{ Field string }
	}
	if err := json.Unmarshal([]byte(out), &row); err != nil || row.Name != "dr-legal-hold" || row.Passed || len(row.Differences) == 0 {
		t.Errorf("got %s, %v", out, err)
	}
}

func TestConformanceUpdateMendsWant(t *testing.T) {
	file := editedFixture(t, "        legalHold: true", "        legalHold: false")
	runConformance(t, exitNo, file)
	if out, _ := runConformance(t, exitDone, file, "--update"); !strings.Contains(out, "updated want in "+file) {
		t.Error(out)
	}
	original, _ := fixtures.FS.ReadFile("dr/legal-hold.yaml")
	if got, err := os.ReadFile(file); err != nil || strings.ReplaceAll(string(got), `\x7F`, `\x7f`) != string(original) {
		t.Errorf("got %v:\n%s", err, got)
	}
}

func TestConformanceTakesUnreadableInputForBadUsage(t *testing.T) {
	for want, args := range map[string][]string{
		`edited.yaml: entries[0].outcome: "done"`: {editedFixture(t, "outcome: written", "outcome: done")},
		"no cases":       {t.TempDir()},
		"cannot be read": {filepath.Join(t.TempDir(), "none")},
		"--update needs": {"--update"},
		"--mongodb":      {"--mongodb", ""},
	} {
		if out, errs := runConformance(t, exitUsage, args...); out != "" || !strings.Contains(errs, want) {
			t.Errorf("%q: got %s%s", args, out, errs)
		}
	}
}

// interruptOnOutput stands for a Ctrl-C just after the first case.
type interruptOnOutput context.CancelFunc

func (interrupt interruptOnOutput) Write(p []byte) (int, error) {
	interrupt()
	return len(p), nil
}

func TestConformanceLeavesMongoDBAsItWasEvenIfInterrupted(t *testing.T) {
	db := testenv.MongoDB(t)
	if out, _ := runConformance(t, exitDone, editedFixture(t, "", ""), "--mongodb", db.URI); !strings.Contains(out, "1 case on MongoDB") {
		t.Error(out)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if status := run(ctx, []string{"conformance", "--mongodb", db.URI}, nil, interruptOnOutput(cancel), io.Discard); status != exitFailed {
		t.Errorf("exit status %d after an interrupt", status)
	}
	names, err := db.DB.Client().ListDatabaseNames(t.Context(), bson.D{})
	if err != nil || slices.ContainsFunc(names, func(name string) bool {
		return name == db.Name || strings.HasPrefix(name, "mongo-processor-conformance-")
	}) {
		t.Errorf("the server has databases %q, error %v", names, err)
	}
}
