package conformance_test

import (
	"testing"

	"mongo-processor/fixtures"
	"mongo-processor/internal/conformance"
	"mongo-processor/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func runAll(t *testing.T, sink conformance.Sink) {
	cases, err := conformance.LoadFS(fixtures.FS)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			failure, err := c.Run(t.Context(), sink)
			if err != nil {
				t.Fatal(err)
			}
			if failure != nil {
				for _, difference := range failure.Differences {
					t.Errorf("%s: %s", failure.Run, difference)
				}
			}
		})
	}
}

func TestEveryCasePassesInMemory(t *testing.T) { runAll(t, &conformance.Memory{}) }
