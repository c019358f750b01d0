package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/terminal"
)

func newParkedDiscardCommand(a *app) *cobra.Command {
	var choice parkedChoice
	var all, dryRun, asJSON bool
	command := &cobra.Command{
		Use:   "discard [ENTRY...]",
		Short: "Remove parked entries for good",
		Long: `Remove the chosen entries for good, without applying them, and list them. It acts at
once. To discard every entry, waiting ones included, say --all.`,
		Example: `  mongo-processor parked discard --state superseded --config config.yaml
  mongo-processor parked discard --bucket old-logs --dry-run --config config.yaml
  mongo-processor parked discard --all --json --config config.yaml > discarded.jsonl`,
	}
	command.Flags().BoolVar(&all, "all", false, "every entry")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "list them, and remove nothing")
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object an entry, with its value")
	choice.bind(command, func(ctx context.Context) error {
		if !all && !choice.narrows() {
			return usagef("parked discard needs entries, a filter such as --bucket, or --all")
		}
		return a.withParked(ctx, config.NeedSink, &choice, func(chosen parkedEntries) error {
			listing := parkedListing{app: a, asJSON: asJSON, withTopic: chosen.filter.Topic == ""}
			var discarded int64
			err := chosen.store.Walk(ctx, chosen.filter, listing.detail(), func(page []*parked.Entry) error {
				// Printed first, so that a saved listing holds all that was removed.
				if err := listing.print(page); err != nil || dryRun {
					return err
				}
				count, err := chosen.store.Discard(ctx, chosen.filter, page)
				discarded += count
				return err
			})
			prose := a.stdout
			if asJSON {
				prose = a.stderr
			}
			switch {
			case err != nil && (dryRun || listing.count == 0):
			case listing.count == 0:
				fmt.Fprintln(prose, choice.noneParked())
			case dryRun:
				fmt.Fprintf(prose, "Would discard %s. Nothing was changed.\n", terminal.Plural(listing.count, "entry", "entries"))
			default:
				fmt.Fprintf(prose, "Discarded %s.\n", terminal.Plural(discarded, "entry", "entries"))
			}
			return err
		})
	})
	return command
}
