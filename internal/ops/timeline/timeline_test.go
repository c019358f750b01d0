package timeline

import (
	"fmt"
	"strings"
	"testing"

	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/store/history"
	"mongo-processor/processor"
)

func TestEachKindOfChangeHasItsWords(t *testing.T) {
	for want, e := range map[string]history.Entry{
		"-":               {Outcome: processor.Deleted},
		"(master mended)": {Outcome: processor.Duplicate},
		"(delete marker)": {Outcome: processor.Written, Created: true, IsDeleteMarker: true},
		"(new)":           {Outcome: processor.Written, Created: true},
		"acl, tags":       {Outcome: processor.Written, Fields: []string{"acl", "tags"}},
	} {
		if got := describeChange(e); got != want {
			t.Errorf("%+v: got %q, want %q", e, got, want)
		}
	}
}

func TestTheRankingCountsTheBucketsThatItLeavesOut(t *testing.T) {
	tallies := make([]history.Tally, rankedBuckets+2)
	for i := range tallies {
		tallies[i].Bucket = fmt.Sprint("bucket-", i)
	}
	tallies[0].Events = map[history.Event]int{history.Created: 2, history.Deleted: 1}
	var out strings.Builder
	err := rank(&job.Site{Env: job.Env{Stdout: &out}}, tallies)
	if text := out.String(); err != nil || strings.Count(text, "bucket-") != rankedBuckets ||
		!strings.Contains(text, "and 2 more buckets") || !strings.Contains(text, "deleted, created 2 times") {
		t.Errorf("got %v, and:\n%s", err, text)
	}
}
