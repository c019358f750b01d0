package main

import (
	"github.com/spf13/cobra"

	"mongo-processor/internal/lab/conformance"
)

func init() { commands = append(commands, newConformanceCommand) }

func newConformanceCommand(a *app) *cobra.Command {
	var suite conformance.Suite
	command := &cobra.Command{
		Use:   "conformance [DIR | FILE]",
		Short: "Run fixtures, and show where the result differs",
		Long: `Run the JSON and YAML fixtures in a folder or one file, or else those built in. A fixture
states what the sink holds, the entries that arrive, and what must result.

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
			return suite.Run(command.Context(), a.env())
		},
	}
	a.jsonFlag(command, "print one JSON object a case")
	command.Flags().BoolVar(&suite.Update, "update", false, "fill in each file's want from a run")
	return command
}
