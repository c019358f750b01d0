package batch

import (
	"cmp"
	"errors"
	"strings"
	"testing"

	"mongo-processor/config"
)

func TestChooseMode(t *testing.T) {
	dr, both := map[string]string{"a": "dr"}, map[string]string{"a": "dr", "b": "ingestion"}
	for _, c := range []struct {
		name, stated, topics string
		recorded             map[string]string
		want, warning        string
	}{
		{"no record", "", "a", nil, "ingestion", ""},
		{"the topic's record", "", "a", both, "dr", ""},
		{"no topic, and one record", "", "", dr, "dr", ""},
		{"no topic, and records that agree", "", "", map[string]string{"a": "dr", "b": "dr"}, "dr", ""},
		{"no topic, and records that differ", "", "", both, "", ""},
		{"entries of two topics", "", "a b", both, "", ""},
		{"a new topic on a D/R sink", "", "c", dr, "ingestion", `no record of topic "c"`},
		{"stated, and the same", "dr", "a", dr, "dr", ""},
		{"stated, and another", "ingestion", "a", dr, "ingestion", `topic "a" in dr mode`},
		{"stated with no topic, and another", "ingestion", "", dr, "ingestion", `topic "a" in dr mode`},
		{"stated, where records differ", "dr", "", both, "dr", ""},
	} {
		cfg := &config.Config{Mode: cmp.Or(c.stated, "ingestion"), ModeStated: c.stated != ""}
		got, warning, err := chooseMode(cfg, c.recorded, strings.Fields(c.topics))
		if got != c.want || errors.Is(err, ErrAmbiguousMode) != (c.want == "") || !strings.Contains(warning, c.warning) || (warning == "") != (c.warning == "") {
			t.Errorf("%s: got %q, warning %q, error %v", c.name, got, warning, err)
		}
	}
}
