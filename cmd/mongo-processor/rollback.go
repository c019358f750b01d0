package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"mongo-processor/internal/ops/rollback"
	"mongo-processor/internal/terminal"
	"mongo-processor/internal/when"
)

func init() { commands = append(commands, newRollbackCommand) }

func newRollbackCommand(a *app) *cobra.Command {
	var request rollback.Request
	command := &cobra.Command{
		Use:   "rollback BUCKET --to TIME",
		Short: "Return a bucket's metadata to what it was at a time",
		Long: `List what must be restored, reverted and removed to return a bucket to what it was at TIME.
Nothing changes without --apply, which needs the workers paused or stopped. It can be
interrupted and run again, and is recorded in the history, so it can be undone.

It restores metadata only: the data must still exist where the metadata points.

TIME is ` + when.Forms + ".",
		Example: `  mongo-processor pause --config config.yaml
  mongo-processor rollback photos --to 90m --config config.yaml
  mongo-processor rollback photos --to 2025-03-01T14:30:00Z --prefix 2025/ --apply --config config.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("rollback needs one BUCKET, but got %s", terminal.Plural(len(args), "argument", "arguments"))
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			request.Bucket = args[0]
			return rollback.Run(command.Context(), a.env(), request)
		},
	}
	command.Flags().StringVar(&request.To, "to", "", "the `TIME` to go back to (required)")
	command.Flags().StringVar(&request.Prefix, "prefix", "", "only the objects whose keys start with `TEXT`")
	command.Flags().BoolVar(&request.Apply, "apply", false, "make the changes")
	overrideLockFlag(command, &request.OverrideLock)
	a.jsonFlag(command, "print one JSON object a line")
	return command
}
