package conformance

import (
	"context"
	"errors"
	"fmt"

	"mongo-processor/config"
	"mongo-processor/fixtures"
	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/terminal"
)

// Suite says which cases to run, and where.
type Suite struct {
	// Path is a folder or one file; nil means the built-in cases.
	Path *string
	// MongoDB is a server's URI; nil means memory.
	MongoDB *string
	// Update first fills in each file's want from a run.
	Update bool
}

// Result is how one case ended.
type Result struct {
	Name    string `json:"name"`
	File    string `json:"file"`
	Mode    string `json:"mode"`
	Passed  bool   `json:"passed"`
	Updated bool   `json:"updated,omitempty"`
	*Failure
}

// Run is the conformance command. It returns job.ErrNo if a case fails.
func (s Suite) Run(ctx context.Context, env job.Env) error {
	cases, err := s.load()
	if err != nil {
		return job.Usagef("%w", err)
	}
	if s.MongoDB == nil {
		return s.runCases(ctx, env, cases, &Memory{}, "in memory")
	}
	server, err := config.ParseMongoURI(*s.MongoDB)
	if err != nil {
		return job.Usagef("--mongodb: %w", err)
	}
	scratch, err := NewScratch(ctx, server)
	if err != nil {
		return err
	}
	err = s.runCases(ctx, env, cases, scratch, "on MongoDB at "+server.Address())
	if leftBehind := scratch.Close(); leftBehind != nil {
		fmt.Fprintln(env.Stderr, "mongo-processor: "+terminal.Message(leftBehind.Error()))
		if err == nil || errors.Is(err, job.ErrNo) {
			return job.ErrReported
		}
	}
	return err
}

// runCases prints each case as it ends, and then the totals.
func (s Suite) runCases(ctx context.Context, env job.Env, cases []*Case, sink Sink, where string) error {
	failed, updated := 0, 0
	for _, c := range cases {
		result, err := s.runCase(ctx, c, sink)
		if err == nil {
			err = result.print(env)
		}
		if err != nil {
			return err
		}
		if !result.Passed {
			failed++
		}
		if result.Updated {
			updated++
		}
	}
	if !env.JSON {
		env.Sayf("\n%s %s: %d passed, %d failed", terminal.Plural(len(cases), "case", "cases"), where, len(cases)-failed, failed)
		if updated > 0 {
			env.Sayf("Updated %s. Review each want: it says what happens, not what should.", terminal.Plural(updated, "file", "files"))
		}
	}
	if failed > 0 {
		return job.ErrNo
	}
	return nil
}

func (s Suite) load() ([]*Case, error) {
	switch {
	case s.Path == nil && s.Update:
		return nil, errors.New("--update needs a folder or a file: the built-in cases cannot be changed")
	case s.Path == nil:
		return LoadFS(fixtures.FS)
	case s.Update:
		return parser(parseDraft).load(*s.Path)
	default:
		return Load(*s.Path)
	}
}

func (s Suite) runCase(ctx context.Context, c *Case, sink Sink) (result Result, err error) {
	result = Result{Name: c.Name, File: c.File, Mode: c.Mode}
	if s.Update {
		if result.Updated, err = c.update(ctx, sink); err != nil {
			return result, fmt.Errorf("update %s: %w", c.File, err)
		}
	}
	result.Failure, err = c.Run(ctx, sink)
	result.Passed = result.Failure == nil
	return result, err
}

func (r Result) print(env job.Env) error {
	if env.JSON {
		return job.PrintJSON(env.Stdout, r)
	}
	if r.Passed {
		env.Sayf("ok    %s", terminal.Text(r.Name))
	} else {
		env.Sayf("FAIL  %s (%s), at %s", terminal.Text(r.Name), terminal.Text(r.File), r.Run)
		for _, difference := range r.Differences {
			env.Sayf("      %s", terminal.Message(difference.String()))
		}
	}
	if r.Updated {
		env.Sayf("      updated want in %s", terminal.Text(r.File))
	}
	return nil
}
