package apply

import (
	"bufio"
	"errors"
	"fmt"
	"strconv"

	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/store/preview"
	"mongo-processor/internal/terminal"
	"mongo-processor/processor"
)

// printer tells the user how a job's lines ended.
type printer struct {
	env      job.Env
	progress *terminal.Progress
	// In a dry run or with JSON, every line goes to Stdout. Otherwise the bad ones go to Stderr.
	dryRun bool
}

type row struct {
	Line int `json:"line"`
	preview.Report
}

// batch serves as Job.Done.
func (p printer) batch(lines []int, results []processor.Result, soFar Tally) error {
	out, complaints := bufio.NewWriter(p.env.Stdout), bufio.NewWriter(p.env.Stderr)
	for i, result := range results {
		if !p.env.JSON && !p.dryRun && result.Outcome != processor.Parked {
			continue
		}
		p.progress.Clear()
		switch {
		case p.env.JSON:
			if err := job.PrintJSON(out, row{lines[i], preview.Describe(result)}); err != nil {
				return err
			}
		case p.dryRun:
			fmt.Fprint(out, preview.Describe(result).Text("line "+strconv.Itoa(lines[i])))
		default:
			fmt.Fprintf(complaints, "line %d: not applied: %s\n", lines[i], terminal.Message(result.Reason))
		}
	}
	err := errors.Join(out.Flush(), complaints.Flush())
	p.progress.Update("at line %s, with %s parked so far", terminal.Count(soFar.Line), terminal.Count(soFar.Outcomes[processor.Parked]))
	return err
}

func (p printer) summary(tally Tally) {
	p.progress.Clear()
	summary := tally.String()
	if p.dryRun {
		summary = "Dry run; nothing was written. " + summary
	} else if tally.Outcomes[processor.Parked] > 0 {
		summary += " (reported, not stored)"
	}
	p.env.Sayf("%s", summary)
}
