package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/terminal"
)

// Report runs the suite as a command does, printing each case and then the totals.
func (s Suite) Report(ctx context.Context, env job.Env) error {
	summary, err := s.Run(ctx, func(result Result) error {
		if env.JSON {
			return job.PrintJSON(env.Stdout, result)
		}
		printCase(env.Stdout, result)
		return nil
	})
	if err == nil && !env.JSON {
		fmt.Fprintf(env.Stdout, "\n%s %s: %d passed, %d failed\n",
			terminal.Plural(summary.Passed+summary.Failed, "case", "cases"), summary.Where, summary.Passed, summary.Failed)
		if summary.Updated > 0 {
			fmt.Fprintf(env.Stdout, "Updated %s. Review each want: it says what happens, not what should.\n", terminal.Plural(summary.Updated, "file", "files"))
		}
	}
	if summary.LeftBehind != nil {
		fmt.Fprintln(env.Stderr, "mongo-processor: "+terminal.Message(summary.LeftBehind.Error()))
		return cmp.Or(err, job.ErrReported)
	}
	if errors.As(err, new(InputError)) {
		return job.Usagef("%w", err)
	}
	if err == nil && summary.Failed > 0 {
		return job.ErrNo
	}
	return err
}

func printCase(w io.Writer, result Result) {
	if result.Passed {
		fmt.Fprintln(w, "ok    "+terminal.Text(result.Name))
	} else {
		fmt.Fprintf(w, "FAIL  %s (%s), at %s\n", terminal.Text(result.Name), terminal.Text(result.File), result.Run)
		for _, difference := range result.Differences {
			fmt.Fprintln(w, "      "+terminal.Message(difference.String()))
		}
	}
	if result.Updated {
		fmt.Fprintln(w, "      updated want in "+terminal.Text(result.File))
	}
}
