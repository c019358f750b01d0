package triage

import (
	"context"

	"mongo-processor/config"
	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/terminal"
)

// DiscardRequest is the entries to remove.
type DiscardRequest struct {
	Choice
	// All must be set for a choice that leaves nothing out.
	All, DryRun bool
}

// Discard is the command "parked discard".
func Discard(ctx context.Context, env job.Env, request DiscardRequest) error {
	if !request.All && !request.narrows() {
		return job.Usagef("parked discard needs entries, a filter such as --bucket, or --all")
	}
	return With(ctx, env, config.NeedSink, request.Choice, func(chosen Chosen) error {
		list := listing{Chosen: chosen}
		var discarded int64
		err := chosen.Store.Walk(ctx, chosen.Filter, list.detail(), func(page []*parked.Entry) error {
			// Printed first, so that a saved listing holds all that was removed.
			if err := list.print(page); err != nil || request.DryRun {
				return err
			}
			count, err := chosen.Store.Discard(ctx, chosen.Filter, page)
			discarded += count
			return err
		})
		switch {
		case err != nil && (request.DryRun || list.count == 0):
		case list.count == 0:
			env.Sayf("%s", request.NoneFound())
		case request.DryRun:
			env.Sayf("Would discard %s. Nothing was changed.", terminal.Plural(list.count, "entry", "entries"))
		default:
			env.Sayf("Discarded %s.", terminal.Plural(discarded, "entry", "entries"))
		}
		return err
	})
}
