package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/internal/jsonlines"
	"mongo-processor/internal/ops/apply"
	"mongo-processor/internal/store/preview"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/terminal"
	"mongo-processor/processor"
)

func init() { commands = append(commands, newApplyCommand) }

func newApplyCommand(a *app) *cobra.Command {
	var dryRun, asJSON bool
	command := &cobra.Command{
		Use:   "apply FILE",
		Short: "Apply entries from a JSON Lines file, or show what they would do",
		Long: `Apply a file of entries, one JSON object a line, as "run" applies the topic's. FILE
may be gzipped, and - is standard input. Kafka plays no part.

A bad line, or one for a bucket that has no record, is reported by its number, and
nothing is stored for it. The other lines are applied.

Exit status: 0 all applied; 3 some lines were not; 1 it stopped early, and says where;
2 the file cannot be opened, or is not JSON Lines.`,
		Example: `  mongo-processor apply entries.jsonl --config config.yaml --dry-run
  mongo-processor apply entries.jsonl.gz --config config.yaml
  jq -c '.[]' entries.json | mongo-processor apply - --mode dr \
      --mongodb mongodb://localhost:27017/metadata`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("apply takes one FILE, or - for standard input; it was given %d", len(args))
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			return a.apply(command.Context(), args[0], apply.Printer{
				Stdout: a.stdout, Stderr: a.stderr, Progress: terminal.NewProgress(a.stderr), DryRun: dryRun, JSON: asJSON,
			})
		},
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "write nothing; print each entry's outcome, the reason, and the fields that would change")
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object an entry")
	return command
}

func (a *app) apply(ctx context.Context, path string, printer apply.Printer) error {
	cfg, err := a.load(config.NeedSink | config.NeedPipeline)
	if err != nil {
		return err
	}
	input, err := a.openEntries(path)
	if err != nil {
		return usageError{err}
	}
	defer input.Close() //nolint:errcheck // it is only read
	s, err := connectSink(ctx, cfg)
	if err != nil {
		return err
	}
	defer s.Close()
	options, err := a.batchOptions(ctx, s, cfg, "apply")
	if err != nil {
		return err
	}

	job := apply.Job{Input: input, Batch: cfg.Batch, Target: preview.New(s, options.Processor).Run, Done: printer.Batch}
	if !printer.DryRun {
		writer, err := a.openWriter(ctx, s, options)
		if err != nil {
			return err
		}
		defer writer.Close()
		job.Target = apply.To(writer)
		tuneMemory(cfg.Batch)
	}
	tally, err := job.Run(ctx)
	if errors.Is(err, jsonlines.ErrOtherFormat) {
		return usageError{err}
	}
	printer.Summary(tally)
	switch {
	case err != nil && printer.DryRun:
		return err
	case err != nil:
		return stoppedApplying(err, tally.Line, s.Standalone)
	case tally.Outcomes[processor.Parked] > 0:
		return errNo
	default:
		return nil
	}
}

func (a *app) openEntries(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(a.stdin), nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder, not a file of entries", path)
	}
	return os.Open(path)
}

// stoppedApplying says why apply ended early, and where to go on from.
func stoppedApplying(err error, lastLine int, standalone bool) error {
	cause, done := err.Error(), fmt.Sprintf("Applied up to line %d", lastLine)
	if lastLine == 0 {
		done = "No line is known to be applied"
	}
	_, badInput := errors.AsType[apply.InputError](err)
	if errors.Is(err, context.Canceled) {
		cause = "interrupted"
	}
	if errors.Is(err, sink.ErrInDoubt) || standalone && !badInput {
		done += "; the next batch may be applied too, and can safely be applied again"
	}
	return fmt.Errorf("%s\n%s. Go on from line %d", cause, done, lastLine+1)
}
