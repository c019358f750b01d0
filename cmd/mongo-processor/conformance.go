package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"mongo-processor/internal/lab/conformance"
	"mongo-processor/internal/terminal"
)

func init() { commands = append(commands, newConformanceCommand) }

func newConformanceCommand(a *app) *cobra.Command {
	var suite conformance.Suite
	var asJSON bool
	command := &cobra.Command{
		Use:   "conformance [DIR]",
		Short: "Run fixtures, and show where the result differs",
		Long: `Run the JSON and YAML fixtures in a folder or one file, or else those built in. Each
runs one entry a batch and as one batch, with its metadata as objects and as strings.

They run in memory. With --mongodb they run on that server, in a scratch database
that is dropped afterwards; the URI's own database is never touched. The
configuration file plays no part.

With --update, each file's want is first filled in from a run, for you to review.
The rest of the file stays as it is, the entries' outcomes included.

Exit status: 0 all passed; 3 some failed; 2 a fixture cannot be read.`,
		Example: `  mongo-processor conformance
  mongo-processor conformance my-cases/ --mongodb mongodb://localhost:27017
  mongo-processor conformance my-cases/retag.yaml --json
  mongo-processor conformance my-cases/retag.yaml --update`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				suite.Path = &args[0]
			}
			if command.Flags().Changed("mongodb") {
				suite.MongoDB = &a.flags.MongoDB
			}
			return a.conformance(command.Context(), suite, asJSON)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a case")
	command.Flags().BoolVar(&suite.Update, "update", false, "fill in each file's want from a run")
	return command
}

func (a *app) conformance(ctx context.Context, suite conformance.Suite, asJSON bool) error {
	summary, err := suite.Run(ctx, func(result conformance.Result) error {
		if asJSON {
			return a.printJSON(result)
		}
		a.printCase(result)
		return nil
	})
	if err == nil && !asJSON {
		fmt.Fprintf(a.stdout, "\n%s %s: %d passed, %d failed\n",
			terminal.Plural(summary.Passed+summary.Failed, "case", "cases"), summary.Where, summary.Passed, summary.Failed)
		if summary.Updated > 0 {
			fmt.Fprintf(a.stdout, "Updated %s. Review each want: it says what happens, not what should.\n", terminal.Plural(summary.Updated, "file", "files"))
		}
	}
	if summary.LeftBehind != nil {
		a.complain(summary.LeftBehind)
		return cmp.Or(err, errReported)
	}
	if errors.As(err, new(conformance.InputError)) {
		return usageError{err}
	}
	if err == nil && summary.Failed > 0 {
		return errNo
	}
	return err
}

func (a *app) printCase(result conformance.Result) {
	if result.Passed {
		fmt.Fprintln(a.stdout, "ok    "+terminal.Text(result.Name))
	} else {
		fmt.Fprintf(a.stdout, "FAIL  %s (%s), at %s\n", terminal.Text(result.Name), terminal.Text(result.File), result.Run)
		for _, difference := range result.Differences {
			fmt.Fprintln(a.stdout, "      "+terminal.Message(difference.String()))
		}
	}
	if result.Updated {
		fmt.Fprintln(a.stdout, "      updated want in "+terminal.Text(result.File))
	}
}
