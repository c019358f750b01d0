package replay

import (
	"fmt"
	"io"
	"strings"

	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/terminal"
	"mongo-processor/processor"
)

// report prints the results, and counts them.
type report struct {
	env            job.Env
	dryRun         bool
	total, applied int
	others         map[processor.Outcome]int
}

func (r *report) add(result Result) error {
	if r.total++; result.Applied {
		r.applied++
	} else {
		r.others[result.Outcome]++
	}
	if r.env.JSON {
		return job.PrintJSON(r.env.Stdout, result)
	}
	if !r.dryRun {
		result.Changes = nil
	}
	_, err := io.WriteString(r.env.Stdout, result.Text(fmt.Sprintf("%s (%d:%d)", result.ID, result.Partition, result.Offset)))
	return err
}

func (r *report) summary() string {
	verb, end := "Applied", "."
	if r.dryRun {
		verb, end = "Would apply", ". Nothing was changed."
	}
	parts := []string{fmt.Sprintf("%s %s of %s", verb, terminal.Count(r.applied), terminal.Plural(r.total, "entry", "entries"))}
	for _, other := range []struct {
		outcome processor.Outcome
		words   string
	}{
		{processor.Parked, "still parked"},
		{processor.Outcome(parked.Waiting), "still waiting"},
		{processor.Outcome(parked.Superseded), `superseded, which "parked discard --state superseded" removes`},
		{Gone, "taken meanwhile by a worker or another command"},
	} {
		if count := r.others[other.outcome]; count > 0 {
			parts = append(parts, terminal.Count(count)+" "+other.words)
		}
	}
	return strings.Join(parts, "; ") + end
}
