package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/internal/store/history"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/terminal"
	"mongo-processor/internal/when"
	"mongo-processor/object"
	"mongo-processor/processor"
)

func init() { commands = append(commands, newHistoryCommand) }

type historyFlags struct {
	since, until, prefix string
	json                 bool
}

func newHistoryCommand(a *app) *cobra.Command {
	var flags historyFlags
	command := &cobra.Command{
		Use:   "history BUCKET [KEY]",
		Short: "List an object's changes, or chart a bucket's",
		Long: `With a key, list that object's changes, oldest first. Without one, chart the bucket's writes,
delete markers and deletes over time, to see when damage began. Changes are recorded only
while history.retention is set. It needs only MongoDB, and writes nothing.

A TIME is ` + when.Forms + ".",
		Example: `  mongo-processor history photos --config config.yaml
  mongo-processor history photos --since 2h --until 90m --prefix 2025/ --config config.yaml
  mongo-processor history photos 2025/cat.jpg --json --config config.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 1 || len(args) > 2 {
				return fmt.Errorf("history needs a BUCKET and at most one KEY, but got %s", terminal.Plural(len(args), "argument", "arguments"))
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error { return a.history(command.Context(), args, flags) },
	}
	command.Flags().StringVar(&flags.since, "since", "", "only changes after `TIME`")
	command.Flags().StringVar(&flags.until, "until", "", "only changes up to `TIME`")
	command.Flags().StringVar(&flags.prefix, "prefix", "", "chart only the objects whose keys start with `TEXT`")
	command.Flags().BoolVar(&flags.json, "json", false, "print one JSON object a line")
	return command
}

func (f historyFlags) scope(args []string, now time.Time) (scope history.Scope, err error) {
	scope = history.Scope{Bucket: args[0], Prefix: f.prefix}
	if len(args) > 1 {
		if scope.Name = args[1]; scope.Name == "" || f.prefix != "" {
			return scope, usagef("give either a KEY that is not empty, or --prefix")
		}
	}
	if err := checkHistoryNames(scope.Bucket, scope.Name+scope.Prefix); err != nil {
		return scope, err
	}
	if f.since != "" {
		if scope.Since, err = parsePastTime("--since", f.since, now); err != nil {
			return scope, err
		}
	}
	if f.until != "" {
		if scope.Until, err = when.Parse(f.until, now); err != nil {
			return scope, usagef("--until: %w", err)
		}
		if !scope.Until.After(scope.Since) {
			return scope, usagef("--until %s is not after --since %s", history.Stamp(scope.Until), history.Stamp(scope.Since))
		}
	}
	if scope.Until.After(now) || scope.Until.IsZero() && scope.Name == "" {
		scope.Until = now
	}
	return scope, nil
}

func checkHistoryNames(bucket, key string) error {
	if !utf8.ValidString(bucket) || !utf8.ValidString(key) {
		return usagef("a bucket's name, a key and a prefix must be valid UTF-8")
	}
	if err := object.CheckBucketName(bucket); err != nil {
		return usageError{err}
	}
	return nil
}

func parsePastTime(flag, text string, now time.Time) (time.Time, error) {
	instant, err := when.Parse(text, now)
	if err != nil {
		return instant, usagef("%s: %w", flag, err)
	}
	if instant.After(now) {
		return instant, usagef("%s: %s is in the future", flag, when.Format(instant, now))
	}
	return instant.Truncate(time.Millisecond), nil
}

// stampAndAge states an instant as precisely as the history has it.
func stampAndAge(instant, now time.Time) string {
	return fmt.Sprintf("%s (%s ago)", history.Stamp(instant), when.Span(now.Sub(instant)))
}

// remarks is where a listing's headings and totals go: with --json, not among its rows.
func (a *app) remarks(asJSON bool) io.Writer {
	if asJSON {
		return a.stderr
	}
	return a.stdout
}

func (a *app) history(ctx context.Context, args []string, flags historyFlags) error {
	now := time.Now()
	scope, err := flags.scope(args, now)
	if err != nil {
		return err
	}
	cfg, err := a.load(config.NeedSink)
	if err != nil {
		return err
	}
	s, err := connectSink(ctx, cfg)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := introduceHistory(ctx, a.remarks(flags.json), s, scope, now); err != nil {
		return err
	}
	if scope.Name != "" {
		return a.listHistory(ctx, history.NewStore(s), scope, flags.json)
	}
	return a.chartHistory(ctx, history.NewStore(s), scope, flags.json)
}

// introduceHistory says what was asked for, and how far the answer can be trusted.
func introduceHistory(ctx context.Context, w io.Writer, s *sink.Sink, scope history.Scope, now time.Time) error {
	var existing []string
	err := s.Ask(ctx, func(ctx context.Context) (err error) {
		existing, err = s.ExistingBuckets(ctx, []string{scope.Bucket})
		return err
	})
	if err != nil {
		return err
	}
	text := "Changes to " + describeObjects(scope.Bucket, scope.Prefix)
	if scope.Name != "" {
		text = fmt.Sprintf("Changes to %q in bucket %q", scope.Name, scope.Bucket)
	}
	if !scope.Since.IsZero() {
		text += " after " + stampAndAge(scope.Since, now)
	}
	if !scope.Until.IsZero() {
		text += " up to " + stampAndAge(scope.Until, now)
	}
	fmt.Fprintln(w, text+".")
	if len(existing) == 0 {
		fmt.Fprintf(w, "Bucket %q %v.\n", scope.Bucket, processor.ErrNoBucket)
	}
	switch coverage, err := history.NewStore(s).Coverage(ctx); {
	case errors.Is(err, history.ErrOff):
		fmt.Fprintf(w, "Changes may be missing, since %v.\n", err)
	case err != nil:
		return err
	default:
		fmt.Fprintf(w, "The history is whole since %s, and is kept for %s.\n", stampAndAge(history.Start(coverage, now), now), when.Span(coverage.Retention))
	}
	return nil
}

func describeObjects(bucket, prefix string) string {
	if prefix == "" {
		return fmt.Sprintf("bucket %q", bucket)
	}
	return fmt.Sprintf("the keys starting with %q in bucket %q", prefix, bucket)
}

const noChanges = "No changes are recorded."

func (a *app) listHistory(ctx context.Context, store *history.Store, scope history.Scope, asJSON bool) error {
	table := terminal.NewTable("APPLIED", "OUTCOME", "VERSION", "ORIGIN", "TOPIC/PARTITION@OFFSET", "RECORD TIME", "CHANGED")
	rows := 0
	err := store.Entries(ctx, scope, func(e history.Entry) error {
		if rows++; asJSON {
			return a.printJSON(e)
		}
		record, sent := "-", "-"
		if r := e.Record; r != nil {
			record, sent = fmt.Sprintf("%s/%d@%d", r.Topic, r.Partition, r.Offset), history.Stamp(r.Time)
		}
		table.Row(history.Stamp(e.Time), string(e.Outcome), cmp.Or(e.VersionID, "-"), e.Origin, record, sent, describeChange(e))
		return nil
	})
	switch {
	case err != nil:
	case rows == 0:
		fmt.Fprintln(a.remarks(asJSON), noChanges)
	case !asJSON:
		fmt.Fprintln(a.stdout)
		err = table.Print(a.stdout)
	}
	return err
}

func describeChange(e history.Entry) string {
	switch {
	case e.Outcome == processor.Deleted:
		return "-"
	case e.Outcome != processor.Written:
		return "(master mended)"
	case e.IsDeleteMarker:
		return "(delete marker)"
	case e.Created:
		return "(new)"
	default:
		return strings.Join(e.Fields, ", ")
	}
}

func (a *app) chartHistory(ctx context.Context, store *history.Store, scope history.Scope, asJSON bool) error {
	chart, err := store.Chart(ctx, scope)
	switch {
	case err != nil:
		return err
	case len(chart) == 0:
		fmt.Fprintln(a.remarks(asJSON), noChanges)
		return nil
	case !asJSON:
		fmt.Fprintln(a.stdout)
		return chart.Print(a.stdout)
	}
	for _, bin := range chart {
		if err := a.printJSON(bin); err != nil {
			return err
		}
	}
	return nil
}
