package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/fixtures"
	"mongo-processor/internal/lab/conformance"
	"mongo-processor/internal/terminal"
)

func init() { commands = append(commands, newConformanceCommand) }

func newConformanceCommand(a *app) *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "conformance [DIR]",
		Short: "Run fixtures, and show where the result differs",
		Long: `Run the JSON and YAML fixtures in a folder or one file, or else those built in. Each
runs one entry a batch and as one batch, with its metadata as objects and as strings.

They run in memory. With --mongodb they run on that server, in a scratch database
that is dropped afterwards; the URI's own database is never touched. The
configuration file plays no part.

Exit status: 0 all passed; 3 some failed; 2 a fixture cannot be read.`,
		Example: `  mongo-processor conformance
  mongo-processor conformance my-cases/ --mongodb mongodb://localhost:27017
  mongo-processor conformance my-cases/retag.yaml --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			cases, err := loadCases(args)
			if err != nil {
				return usageError{err}
			}
			if !command.Flags().Changed("mongodb") {
				return a.runCases(command.Context(), cases, &conformance.Memory{}, "in memory", asJSON)
			}
			return a.runCasesOnMongoDB(command.Context(), cases, asJSON)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a case")
	return command
}

func loadCases(args []string) ([]*conformance.Case, error) {
	if len(args) == 0 {
		return conformance.LoadFS(fixtures.FS)
	}
	return conformance.Load(args[0])
}

func (a *app) runCasesOnMongoDB(ctx context.Context, cases []*conformance.Case, asJSON bool) error {
	server, err := config.ParseMongoURI(a.flags.MongoDB)
	if err != nil {
		return usagef("--mongodb: %w", err)
	}
	scratch, err := conformance.NewScratch(ctx, server)
	if err != nil {
		return err
	}
	err = a.runCases(ctx, cases, scratch, "on MongoDB at "+server.Address(), asJSON)
	if closeErr := scratch.Close(); closeErr != nil {
		a.complain(closeErr)
		if err == nil || errors.Is(err, errNo) {
			return errReported
		}
	}
	return err
}

// caseRow is one line of the --json listing.
type caseRow struct {
	Name   string `json:"name"`
	File   string `json:"file"`
	Mode   string `json:"mode"`
	Passed bool   `json:"passed"`
	*conformance.Failure
}

func (a *app) runCases(ctx context.Context, cases []*conformance.Case, sink conformance.Sink, where string, asJSON bool) error {
	failed := 0
	for _, c := range cases {
		failure, err := c.Run(ctx, sink)
		if err != nil {
			return err
		}
		if failure != nil {
			failed++
		}
		if !asJSON {
			a.printCase(c, failure)
		} else if err := a.printJSON(caseRow{c.Name, c.File, c.Mode, failure == nil, failure}); err != nil {
			return err
		}
	}
	if !asJSON {
		fmt.Fprintf(a.stdout, "\n%s %s: %d passed, %d failed\n", terminal.Plural(len(cases), "case", "cases"), where, len(cases)-failed, failed)
	}
	if failed > 0 {
		return errNo
	}
	return nil
}

func (a *app) printCase(c *conformance.Case, failure *conformance.Failure) {
	if failure == nil {
		fmt.Fprintln(a.stdout, "ok    "+terminal.Text(c.Name))
		return
	}
	fmt.Fprintf(a.stdout, "FAIL  %s (%s), at %s\n", terminal.Text(c.Name), terminal.Text(c.File), failure.Run)
	for _, difference := range failure.Differences {
		fmt.Fprintln(a.stdout, "      "+terminal.Message(difference.String()))
	}
}
