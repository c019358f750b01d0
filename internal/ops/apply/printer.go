package apply

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"mongo-processor/internal/store/preview"
	"mongo-processor/internal/terminal"
	"mongo-processor/processor"
)

// Printer tells the user how a job's lines ended.
type Printer struct {
	Stdout, Stderr io.Writer
	Progress       *terminal.Progress
	// With DryRun or JSON, every line goes to Stdout. With neither, the bad ones go to Stderr.
	DryRun, JSON bool
}

type row struct {
	Line int `json:"line"`
	preview.Report
}

// Batch serves as Job.Done.
func (p Printer) Batch(lines []int, results []processor.Result, soFar Tally) error {
	out, complaints := bufio.NewWriter(p.Stdout), bufio.NewWriter(p.Stderr)
	for i, result := range results {
		if !p.JSON && !p.DryRun && result.Outcome != processor.Parked {
			continue
		}
		p.Progress.Clear()
		switch {
		case p.JSON:
			text, err := json.Marshal(row{lines[i], preview.Describe(result)})
			if err != nil {
				return err
			}
			fmt.Fprintln(out, terminal.JSON(string(text)))
		case p.DryRun:
			fmt.Fprint(out, preview.Describe(result).Text("line "+strconv.Itoa(lines[i])))
		default:
			fmt.Fprintf(complaints, "line %d: not applied: %s\n", lines[i], terminal.Message(result.Reason))
		}
	}
	err := errors.Join(out.Flush(), complaints.Flush())
	p.Progress.Update("at line %s, with %s parked so far", terminal.Count(soFar.Line), terminal.Count(soFar.Outcomes[processor.Parked]))
	return err
}

// Summary prints the count by outcome, where it cannot spoil a JSON listing.
func (p Printer) Summary(tally Tally) {
	p.Progress.Clear()
	summary := tally.String()
	if p.DryRun {
		summary = "Dry run; nothing was written. " + summary
	} else if tally.Outcomes[processor.Parked] > 0 {
		summary += " (reported, not stored)"
	}
	if p.JSON {
		fmt.Fprintln(p.Stderr, summary)
	} else {
		fmt.Fprintln(p.Stdout, summary)
	}
}
