package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/internal/ops/rollback"
	"mongo-processor/internal/store/history"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/terminal"
	"mongo-processor/internal/when"
)

func init() { commands = append(commands, newRollbackCommand) }

type rollbackFlags struct {
	to, prefix  string
	apply, json bool
}

func newRollbackCommand(a *app) *cobra.Command {
	var flags rollbackFlags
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
			return a.rollback(command.Context(), args[0], flags)
		},
	}
	command.Flags().StringVar(&flags.to, "to", "", "the `TIME` to go back to (required)")
	command.Flags().StringVar(&flags.prefix, "prefix", "", "only the objects whose keys start with `TEXT`")
	command.Flags().BoolVar(&flags.apply, "apply", false, "make the changes")
	command.Flags().BoolVar(&flags.json, "json", false, "print one JSON object a line")
	return command
}

func (a *app) rollback(ctx context.Context, bucket string, flags rollbackFlags) error {
	now := time.Now()
	if flags.to == "" {
		return usagef("rollback needs --to TIME, such as %s", when.Forms)
	}
	to, err := parsePastTime("--to", flags.to, now)
	if err != nil {
		return err
	}
	if err := checkHistoryNames(bucket, flags.prefix); err != nil {
		return err
	}
	cfg, err := a.load(config.NeedSink | config.NeedPipeline)
	if err != nil {
		return err
	}
	s, err := connectSink(ctx, cfg)
	if err != nil {
		return err
	}
	defer s.Close()
	options, err := a.batchOptions(ctx, s, cfg, "rollback")
	if err != nil {
		return err
	}

	report := &rollbackReport{
		app: a, flags: flags, remarks: a.remarks(flags.json),
		progress: terminal.NewProgress(a.stderr), sharesTerminal: terminal.IsTerminal(a.stdout),
	}
	r := &rollback.Rollback{Sink: s, Options: options, Bucket: bucket, Prefix: flags.prefix, To: to, OnAction: report.action, OnProgress: report.advance}
	start, err := r.Check(ctx)
	if err != nil {
		return err
	}
	run, verb := r.Preview, "Preview of rolling back"
	if flags.apply {
		guard := a.rollbackGuard(cfg, s)
		if guard.Kafka != nil {
			defer guard.Kafka.Close()
		}
		if err := guard.Begin(ctx); err != nil {
			return err
		}
		run, verb = func(ctx context.Context) (rollback.Summary, error) { return r.Apply(ctx, guard.Check) }, "Rolling back"
	}
	fmt.Fprintf(report.remarks, "%s %s to %s, in %s mode.\nThe history is whole since %s.\n",
		verb, describeObjects(bucket, flags.prefix), stampAndAge(to, now), options.Mode, stampAndAge(start, now))
	began := rollback.Instant()
	if flags.apply {
		report.offerUndo(began) // now, since a run that is killed prints no totals
	}
	report.progress.Update("reading the history")
	summary, err := run(ctx)
	return report.finish(summary, err, to, began)
}

func (a *app) rollbackGuard(cfg *config.Config, s *sink.Sink) *rollback.Guard {
	guard := &rollback.Guard{Sink: s, Group: cfg.GroupID, Warn: func(err error) {
		a.warnf("going on because the sink is paused, though the group cannot be seen: %v", err)
	}}
	if len(cfg.Kafka.Hosts) == 0 {
		return guard
	}
	cfg, err := a.load(config.NeedKafka)
	if err == nil {
		guard.Kafka, err = connectKafka(cfg)
	}
	guard.NoKafka = err
	return guard
}

// rollbackReport prints a rollback as it goes, so its columns have fixed widths.
type rollbackReport struct {
	*app
	flags    rollbackFlags
	remarks  io.Writer
	progress *terminal.Progress
	// sharesTerminal is true if the rows would land on the progress line.
	sharesTerminal bool
	listing        bool
}

func (r *rollbackReport) action(action rollback.Action) error {
	if r.sharesTerminal {
		r.progress.Clear()
	}
	if r.flags.json {
		return r.printJSON(action)
	}
	const row = "%-7s  %-27s  %s\n"
	if !r.listing {
		r.listing = true
		fmt.Fprintf(r.stdout, "\n"+row, "ACTION", "VERSION", "KEY")
	}
	notes := action.Fields
	for _, note := range []struct {
		applies bool
		text    string
	}{
		{action.IsMaster && action.VersionID != "", "the master"},
		{action.IsDeleteMarker, "delete marker"},
		{action.KeepsPlacement, "keeps its local placement"},
		{action.UndoesPlacement, "loses its newer placement"},
		{action.Error != "", action.Error},
	} {
		if note.applies {
			notes = append(notes, note.text)
		}
	}
	key := terminal.Text(action.Name)
	if len(notes) > 0 {
		key += "  (" + terminal.Message(strings.Join(notes, ", ")) + ")"
	}
	_, err := fmt.Fprintf(r.stdout, row, action.Kind, terminal.Text(cmp.Or(action.VersionID, "-")), key)
	return err
}

func (r *rollbackReport) advance(s rollback.Summary) {
	r.progress.Update("%s examined, %s listed", terminal.Plural(s.Examined, "document", "documents"), terminal.Count(s.Changed()))
}

// offerUndo speaks of this run alone: a rollback that took several is undone from the first one's instant.
func (r *rollbackReport) offerUndo(began time.Time) {
	fmt.Fprintf(r.remarks, "To undo this run, repeat the command with: --to %s --apply\n", history.Stamp(began))
}

// finish prints the totals and the next step. It names instants, since an age would mean another one by then.
func (r *rollbackReport) finish(s rollback.Summary, err error, to, began time.Time) error {
	r.progress.Clear()
	if r.listing {
		fmt.Fprintln(r.remarks)
	}
	restored, reverted, removed := terminal.Count(s.Restored), terminal.Count(s.Reverted), terminal.Count(s.Removed)
	switch {
	case err == nil && s.Changed()+s.Failed == 0:
		fmt.Fprintln(r.remarks, "Nothing to do: all that the history covers is as it was then.")
	case err == nil && !r.flags.apply:
		fmt.Fprintf(r.remarks, "Would restore %s, revert %s and remove %s. Nothing has been changed.\nTo do it, run this again with: --to %s --apply\n",
			restored, reverted, removed, history.Stamp(to))
	case r.flags.apply:
		fmt.Fprintf(r.remarks, "Restored %s, reverted %s and removed %s.\n", restored, reverted, removed)
		if err != nil || s.Failed > 0 {
			fmt.Fprintf(r.remarks, "It is not finished. To go on, run this again with: --to %s --apply\n", history.Stamp(to))
		}
		if s.Changed() > 0 {
			r.offerUndo(began)
		}
	}
	if s.PlacementsUndone > 0 {
		r.warnf("%s back to a placement that another service has since changed; only dr mode keeps such a change, and only to a location that is not remote",
			terminal.Plural(s.PlacementsUndone, "document goes", "documents go"))
	}
	if err == nil && s.Failed > 0 {
		return fmt.Errorf("%s could not be rolled back", terminal.Plural(s.Failed, "object", "objects"))
	}
	return err
}
