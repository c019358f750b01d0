package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/internal/kafka"
	"mongo-processor/internal/kafka/group"
	"mongo-processor/internal/ops/offsets"
	"mongo-processor/internal/terminal"
	"mongo-processor/internal/when"
)

func init() { commands = append(commands, newOffsetsCommand) }

func newOffsetsCommand(a *app) *cobra.Command {
	var apply, asJSON bool
	set := &cobra.Command{
		Use:   "set TARGET...",
		Short: "Move the checkpoints and the group's offsets",
		Long: `Show what moving the checkpoints would skip or read again; with --apply, move them and
the group's offsets. That group, and the one that last owned the checkpoints, must have
no members: run "pause" first.

TARGET is one of:
  earliest          the oldest entry that retention has left
  latest            the log's end, short of any open transaction
  group             the consumer group's offsets
  a time            the first entry at or after it: 2025-03-01T14:30:00Z, "2025-03-01 14:30"
                    or 2025-03-01 (local time), or an age such as 90m or 2d
  PARTITION=OFFSET  one partition, alone or as an exception to one of the above; give as
                    many as needed. OFFSET may be earliest, latest or group`,
		Example: `  mongo-processor offsets set earliest --config config.yaml
  mongo-processor offsets set 2h --config config.yaml --apply
  mongo-processor offsets set 0=1500 3=earliest --config config.yaml --apply`,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usagef("offsets set needs a target: earliest, latest, group, a time, or PARTITION=OFFSET")
			}
			target, err := offsets.ParseTarget(args, time.Now())
			if err != nil {
				return usageError{err}
			}
			return a.setOffsets(command.Context(), target, apply, asJSON)
		},
	}
	set.Flags().BoolVar(&apply, "apply", false, "make the change, instead of showing it")
	set.Flags().BoolVar(&asJSON, "json", false, "print one JSON object a partition")
	command := newGroup("offsets", "Move the checkpoints by hand", set)
	command.Example = set.Example
	return command
}

func (a *app) setOffsets(ctx context.Context, target offsets.Target, apply, asJSON bool) error {
	cfg, err := a.load(config.NeedSink | config.NeedNames | config.NeedKafka)
	if err != nil {
		return err
	}
	client, err := connectKafka(cfg)
	if err != nil {
		return err
	}
	defer client.Close()
	s, err := connectSink(ctx, cfg)
	if err != nil {
		return err
	}
	defer s.Close()
	hold, err := s.Hold(ctx)
	if err != nil {
		return err
	}
	if _, err := kafka.Topic(ctx, client, cfg.Topic); err != nil {
		return err
	}
	// Before the plan, so that it starts from the workers' last word.
	var wait time.Duration
	if apply {
		wait = group.Patience(hold)
	}
	var owners []string
	err = s.Ask(ctx, func(ctx context.Context) (err error) {
		owners, err = s.WorkerGroups(ctx, cfg.Topic)
		return err
	})
	if err == nil {
		err = group.RequireEmpty(ctx, client, wait, append(owners, cfg.GroupID)...)
	}
	busy, isBusy := errors.AsType[*group.BusyError](err)
	if err != nil && (apply || !isBusy) {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	plan, err := offsets.NewPlan(ctx, client, s, cfg.GroupID, cfg.Topic, target)
	if _, bad := errors.AsType[offsets.TargetError](err); bad {
		return usageError{err}
	} else if err != nil {
		return err
	}

	prose := a.stdout
	if asJSON {
		prose = a.stderr
	}
	if !target.Time.IsZero() {
		fmt.Fprintf(prose, "To the first entries at or after %s:\n", when.Format(target.Time, time.Now()))
	}
	if err := a.printMoves(plan.Moves, asJSON); err != nil {
		return err
	}
	explainMoves(prose, plan)
	for _, warning := range plan.Warnings {
		a.warnf("%s", warning)
	}
	if !apply {
		if isBusy {
			a.warnf("--apply is refused while %v", busy)
		}
		fmt.Fprintln(prose, "Nothing was changed. Add --apply to make this change.")
		return nil
	}
	if err := plan.Apply(ctx, client, s); err != nil {
		return err
	}
	fmt.Fprintf(prose, "Set the checkpoint and the group's offset of %s.\n", terminal.Plural(len(plan.Moves), "partition", "partitions"))
	if hold != nil {
		fmt.Fprintln(prose, `The sink is still paused; "mongo-processor resume" lets the workers go on.`)
	}
	return nil
}

func (a *app) printMoves(moves []offsets.Move, asJSON bool) error {
	if asJSON {
		for _, move := range moves {
			if err := a.printJSON(move); err != nil {
				return err
			}
		}
		return nil
	}
	table := terminal.NewTable("PARTITION", "LOG", "FROM", "TO", "EFFECT")
	for _, m := range moves {
		table.Row(fmt.Sprint(m.Partition), fmt.Sprintf("%d-%d", m.LogStart, m.LogEnd), fmt.Sprint(m.From), fmt.Sprint(m.To), effectOfMove(m))
	}
	return table.Print(a.stdout)
}

func effectOfMove(m offsets.Move) string {
	var effects []string
	if m.Recreated {
		effects = append(effects, "leaves the deleted topic for the new one")
	}
	if m.Lost > 0 {
		effects = append(effects, "gives up "+terminal.Plural(m.Lost, "entry", "entries")+" that retention removed")
	}
	if m.Skipped > 0 {
		effects = append(effects, "skips "+terminal.Plural(m.Skipped, "entry", "entries"))
	}
	if m.From > m.LogEnd && !m.Recreated {
		effects = append(effects, "comes back from past the log's end")
	}
	if m.ReadAgain > 0 {
		effects = append(effects, "reads "+terminal.Plural(m.ReadAgain, "entry", "entries")+" again")
	}
	if len(effects) == 0 {
		return "no change"
	}
	return strings.Join(effects, "; ")
}

func explainMoves(w io.Writer, plan *offsets.Plan) {
	for _, partition := range plan.Vanished {
		fmt.Fprintf(w, "Partition %d no longer exists, so its checkpoint goes.\n", partition)
	}
	misses, repeats := len(plan.Vanished) > 0, false
	for _, m := range plan.Moves {
		misses = misses || m.Skipped+m.Lost > 0 || m.Recreated || m.From > m.LogEnd
		repeats = repeats || m.ReadAgain > 0
	}
	if repeats {
		fmt.Fprintln(w, "Entries that are read again are applied again: objects can show an earlier state until the workers catch up.")
	}
	if misses {
		fmt.Fprintln(w, `The sink may lack entries. In D/R mode, run "mongo-processor verify --repair" after this change and before the workers.`)
	}
}
