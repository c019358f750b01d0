package main

import (
	"github.com/spf13/cobra"

	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/ops/status"
	"mongo-processor/internal/when"
)

func init() { commands = append(commands, newStatusCommand) }

func newStatusCommand(a *app) *cobra.Command {
	var maxLag string
	var remote bool
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the lag and the recovery point, and whether the sink has caught up",
		Long: `Show the recovery point, each partition's position, lag and owner, the parked entries, how
close retention is, and any pause. The last line says whether the sink has caught up, or why
not. It writes nothing and needs no worker. With Kafka gone, it reports what the sink knows.

The recovery point is the time up to which the sink has all of production's changes, apart
from those that are parked or waiting.

Exit status: 0 caught up; 3 the lag, or the recovery point of a topic that capture feeds, is
over --max-lag or unknown, or anything is parked or waiting; 1 MongoDB cannot be read.`,
		Example: `  mongo-processor status --config config.yaml
  mongo-processor status --config config.yaml --max-lag 0 --remote
  mongo-processor status --config config.yaml --json | jq .lagSeconds`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			limit, ok := when.ParseDuration(maxLag)
			if !ok && maxLag != "0" {
				return job.Usagef("--max-lag: %q is not a duration such as 30s, 5m or 0", maxLag)
			}
			return status.Run(command.Context(), a.env(), status.Options{MaxLag: limit, CountRemote: remote})
		},
	}
	command.Flags().StringVar(&maxLag, "max-lag", "30s", "the greatest age, a `DURATION`, of an unapplied entry and of the recovery point; 0 asks only that nothing is left to apply")
	command.Flags().BoolVar(&remote, "remote", false, "count the versions whose data is still at the source; this reads every bucket")
	a.jsonFlag(command, "print one JSON object")
	return command
}
