package replay

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"

	"mongo-processor/config"
	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/ops/triage"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/terminal"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// Request is a replay as the user typed it.
type Request struct {
	triage.Choice
	// ValueFile, if set, has a corrected value for the one entry chosen; - is standard input.
	ValueFile string
	// Force applies an entry of which it cannot be known whether it is superseded.
	Force  bool
	DryRun bool
	// OverrideLock lifts the protection of locked versions.
	OverrideLock bool
	// Adopt lets a bucket entry take over a bucket that is the site's own.
	Adopt bool
}

// Run is the command "parked replay".
func Run(ctx context.Context, env job.Env, request Request) error {
	value, err := readValue(env.Stdin, request.ValueFile)
	if err != nil {
		return job.Usagef("--value: %w", err)
	}
	return triage.With(ctx, env, config.NeedSink|config.NeedPipeline, request.Choice, func(chosen triage.Chosen) error {
		if value != nil {
			entry, err := chosen.One(ctx, "--value")
			if err != nil {
				return err
			}
			chosen.Filter = parked.Filter{IDs: []string{entry.ID}}
		}
		r, err := newReplay(ctx, chosen, request, value)
		if err != nil {
			return err
		}
		out := report{env: env, dryRun: request.DryRun, others: map[processor.Outcome]int{}}
		err = r.run(ctx, chosen.Filter, out.add)
		if out.total > 0 {
			env.Sayf("%s", out.summary())
		} else if err == nil {
			env.Sayf("%s", request.NoneFound())
		}
		if err == nil && out.applied+out.others[Gone] < out.total {
			return job.ErrNo
		}
		return err
	})
}

// readValue returns nil only if there is no file.
func readValue(stdin io.Reader, path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	from := stdin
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
