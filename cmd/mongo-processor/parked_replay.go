package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/internal/ops/replay"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/terminal"
	"mongo-processor/object"
	"mongo-processor/processor"
)

type replayFlags struct {
	parkedChoice
	valueFile             string
	force, dryRun, asJSON bool
}

func newParkedReplayCommand(a *app) *cobra.Command {
	var f replayFlags
	command := &cobra.Command{
		Use:   "replay [ENTRY...]",
		Short: "Try parked entries again",
		Long: `Try the chosen entries again, oldest first; with no ENTRY and no filter, all of them.
One that applies leaves the list. It is safe beside running workers.

A replay never undoes a later entry: one that was overtaken is reported as superseded,
whatever --force says. Where that cannot be known, because the original was unreadable
or the corrected value is for another document, it needs --force.

Exit status: 0 all were applied; 3 some were not.`,
		Example: `  mongo-processor parked replay --cause refused --dry-run --config config.yaml
  mongo-processor parked replay --bucket photos --config config.yaml
  mongo-processor parked replay 0:1500 --value corrected.json --config config.yaml`,
	}
	flags := command.Flags()
	flags.Bool("all", false, "every entry, which is the default")
	flags.StringVar(&f.valueFile, "value", "", "a `FILE` with a corrected value for one entry; - is standard input")
	flags.BoolVar(&f.force, "force", false, "apply an entry even if it cannot be known whether it is superseded")
	flags.BoolVar(&f.dryRun, "dry-run", false, "write nothing; print each entry's outcome, the reason, and the fields that would change")
	flags.BoolVar(&f.asJSON, "json", false, "print one JSON object an entry")
	f.bind(command, func(ctx context.Context) error {
		value, err := a.readCorrectedValue(f.valueFile)
		if err != nil {
			return usagef("--value: %w", err)
		}
		return a.withParked(ctx, config.NeedSink|config.NeedPipeline, &f.parkedChoice, func(chosen parkedEntries) error {
			return a.replayParked(ctx, chosen, &f, value)
		})
	})
	return command
}

// readCorrectedValue returns nil only if there is no file.
func (a *app) readCorrectedValue(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	from := a.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close() //nolint:errcheck // it is only read
		from = file
	}
	value, err := io.ReadAll(io.LimitReader(from, object.MaxEntrySize+1))
	if err != nil {
		return nil, err
	}
	if len(value) > object.MaxEntrySize {
		return nil, fmt.Errorf("it is over the limit of %s bytes for an entry", terminal.Count(object.MaxEntrySize))
	}
	if value = bytes.TrimSpace(bytes.TrimPrefix(value, []byte("\uFEFF"))); len(value) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	return value, nil
}

func (a *app) replayParked(ctx context.Context, chosen parkedEntries, f *replayFlags, value []byte) error {
	if value != nil {
		entry, err := chosen.one(ctx, "--value")
		if err != nil {
			return err
		}
		chosen.filter = parked.Filter{IDs: []string{entry.ID}}
	}
	topics, err := chosen.store.Topics(ctx, chosen.filter)
	if err != nil {
		return err
	}
	options, err := a.batchOptions(ctx, chosen.sink, chosen.cfg, "replay", topics...)
	if err != nil {
		return err
	}
	r := replay.NewDryRun(chosen.sink, options.Processor)
	if !f.dryRun {
		writer, err := a.openWriter(ctx, chosen.sink, options)
		if err != nil {
			return err
		}
		defer writer.Close()
		r = replay.New(chosen.sink, options.Processor, writer)
	}
	r.Value, r.Force = value, f.force

	tally := replayTally{others: map[processor.Outcome]int{}}
	err = r.Run(ctx, chosen.filter, func(result replay.Result) error {
		tally.add(result)
		if f.asJSON {
			return a.printJSON(result)
		}
		if !f.dryRun {
			result.Changes = nil
		}
		_, err := io.WriteString(a.stdout, result.Text(fmt.Sprintf("%s (%d:%d)", result.ID, result.Partition, result.Offset)))
		return err
	})
	prose := a.stdout
	if f.asJSON {
		prose = a.stderr
	}
	if tally.total > 0 {
		fmt.Fprintln(prose, tally.summary(f.dryRun))
	} else if err == nil {
		fmt.Fprintln(prose, f.noneParked())
	}
	if err == nil && tally.applied+tally.others[replay.Gone] < tally.total {
		return errNo
	}
	return err
}

type replayTally struct {
	total, applied int
	others         map[processor.Outcome]int
}

func (t *replayTally) add(result replay.Result) {
	if t.total++; result.Applied {
		t.applied++
	} else {
		t.others[result.Outcome]++
	}
}

func (t *replayTally) summary(dryRun bool) string {
	verb, end := "Applied", "."
	if dryRun {
		verb, end = "Would apply", ". Nothing was changed."
	}
	parts := []string{fmt.Sprintf("%s %s of %s", verb, terminal.Count(t.applied), terminal.Plural(t.total, "entry", "entries"))}
	for _, other := range []struct {
		outcome processor.Outcome
		words   string
	}{
		{processor.Parked, "still parked"},
		{processor.Outcome(parked.Waiting), "still waiting"},
		{processor.Outcome(parked.Superseded), `superseded, which "parked discard --state superseded" removes`},
		{replay.Gone, "taken meanwhile by a worker or another command"},
	} {
		if count := t.others[other.outcome]; count > 0 {
			parts = append(parts, terminal.Count(count)+" "+other.words)
		}
	}
	return strings.Join(parts, "; ") + end
}
