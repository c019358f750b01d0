package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// minimal is the least that a file needs for "run".
const minimal = `
kafka: {hosts: "kafka:9092"}
extensions:
  mongoProcessor: {topic: entries, groupId: workers, mongodb: {}}
`

// secret is what must never be printed.
const secret = "hunter2"

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func from(t *testing.T, content string, environ ...string) Sources {
	t.Helper()
	return Sources{File: write(t, t.TempDir(), "config.yaml", content), Environ: environ}
}

// patched returns the minimal file under a merge patch, written in YAML.
func patched(t *testing.T, patch string, environ ...string) Sources {
	t.Helper()
	return from(t, minimal, append(environ, overridesVariable+"="+patch)...)
}

func inProcessor(settings string) string { return "{extensions: {mongoProcessor: {" + settings + "}}}" }

func inConsumer(properties string) string { return "{kafka: {consumerParams: {" + properties + "}}}" }

func mustLoad(t *testing.T, sources Sources) *Config {
	t.Helper()
	cfg, err := Load(sources, NeedAll)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func problemsOf(t *testing.T, sources Sources, needs Needs) []Problem {
	t.Helper()
	_, err := Load(sources, needs)
	invalid, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("got %v, want an *Error", err)
	}
	if strings.Contains(err.Error(), secret) {
		t.Errorf("the error holds a secret: %v", err)
	}
	return invalid.Problems
}

func pathsOf(problems []Problem) []string {
	var paths []string
	for _, problem := range problems {
		paths = append(paths, strings.TrimPrefix(problem.Path, processorPath+"."))
	}
	return paths
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q\ndoes not contain %q", text, part)
	}
}
