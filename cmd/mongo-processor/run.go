package main

import (
	"github.com/spf13/cobra"

	"mongo-processor/internal/ops/service"
)

func init() { commands = append(commands, newRunCommand) }

func newRunCommand(a *app) *cobra.Command {
	var untilCaughtUp bool
	command := &cobra.Command{
		Use:   "run",
		Short: "Consume the topic and apply it to the sink",
		Long: `Consume the topic and apply it to the sink, until SIGTERM or SIGINT. An outage of Kafka
or MongoDB is waited out. Logs go to standard output: JSON lines, or text on a terminal.`,
		Example: `  mongo-processor run --config config.yaml
  mongo-processor run --mode dr --brokers localhost:9092 --topic metadata --group dr \
      --mongodb mongodb://localhost:27017/metadata --until-caught-up`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return service.Worker(command.Context(), a.env(), untilCaughtUp)
		},
	}
	command.Flags().BoolVar(&untilCaughtUp, "until-caught-up", false, "exit once all that the topic held at the start is applied, and any feedback is sent (exit status 3 if stopped first)")
	return command
}
