package main

import (
	"github.com/spf13/cobra"

	"mongo-processor/internal/ops/check"
)

func init() { commands = append(commands, newCheckCommand) }

func newCheckCommand(a *app) *cobra.Command {
	var connect bool
	command := &cobra.Command{
		Use:   "check",
		Short: "Validate the configuration and print it as resolved, without secrets",
		Long: `Print the settings that "run" would use, without secrets, or every problem with them.
It writes nothing, and never connects to production.

Exit status: 0 all is well; 2 the configuration is invalid; 1 --connect failed.`,
		Example: `  mongo-processor check --config config.yaml
  mongo-processor check --config config.yaml --connect`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return check.Run(command.Context(), a.env(), connect) },
	}
	command.Flags().BoolVar(&connect, "connect", false, "also try Kafka and the sink")
	return command
}
