// Package store_test checks what holds for all of the storage packages.
package store_test

import (
	"os/exec"
	"strings"
	"testing"
)

// depguard sees only direct imports.
func TestStorageDoesNotReachKafkaEvenIndirectly(t *testing.T) {
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", `{{.ImportPath}}: {{join .Imports " "}}`, "./...").CombinedOutput()
	if err != nil || !strings.Contains(string(listing), "internal/store/sink: ") {
		t.Fatalf("go list did not find the storage packages: %v\n%s", err, listing)
	}
	for line := range strings.Lines(string(listing)) {
		const client = "github.com/twmb/franz-go"
		if name, imports, _ := strings.Cut(line, ": "); strings.Contains(imports, client) && !strings.HasPrefix(name, client) {
			t.Errorf("storage depends on %s, which imports %s", name, client)
		}
	}
}
