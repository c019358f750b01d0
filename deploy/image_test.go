package deploy_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestTheBinaryCarriesTheZonesThatTheImageLacks(t *testing.T) {
	packages, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../cmd/mongo-processor").Output()
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(strings.Fields(string(packages)), "time/tzdata") {
		t.Error("it does not link time/tzdata")
	}
}
