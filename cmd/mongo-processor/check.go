package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/internal/kafka"
	"mongo-processor/internal/ops/check"
	"mongo-processor/internal/terminal"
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
		RunE: func(command *cobra.Command, _ []string) error { return a.check(command.Context(), connect) },
	}
	command.Flags().BoolVar(&connect, "connect", false, "also try Kafka and MongoDB, writing nothing")
	return command
}

func (a *app) check(ctx context.Context, connect bool) error {
	cfg, err := a.load(config.NeedAll | config.NeedSourceIfGiven)
	if err != nil {
		return err
	}
	if err := kafka.CheckFiles(cfg.Kafka); err != nil {
		return usageError{err}
	}
	if err := cfg.Describe(a.stdout); err != nil {
		return err
	}
	for _, warning := range cfg.Warnings {
		a.warnf("%s", warning)
	}
	if !connect {
		return nil
	}
	findings, err := check.Connect(ctx, cfg)
	for _, warning := range findings.Warnings {
		a.warnf("%s", warning)
	}
	for _, reached := range findings.Reached {
		fmt.Fprintln(a.stdout, "# "+terminal.Message(reached))
	}
	return err
}
