package sink_test

import (
	"testing"

	"mongo-processor/config"
	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/store/sink"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func connect(t *testing.T, db *testenv.Database) *sink.Sink {
	t.Helper()
	cfg, err := config.ParseMongoURI(db.URI)
	if err != nil {
		t.Fatal(err)
	}
	s, err := sink.Connect(t.Context(), cfg, "test")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}
