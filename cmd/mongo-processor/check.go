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
		Example: `  mongo-processor check --config config.yaml
  mongo-processor check --config config.yaml --connect`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return check.Run(command.Context(), a.env(), connect) },
	}
	command.Flags().BoolVar(&connect, "connect", false, "also try Kafka and MongoDB, writing nothing")
	return command
}
