package conformance

import (
	"context"
	"errors"
	"fmt"

	"mongo-processor/config"
	"mongo-processor/fixtures"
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

// InputError is a fault in the Suite or in its files. No case has run.
type InputError struct{ error }

// Result is how one case ended.
type Result struct {
	Name    string `json:"name"`
	File    string `json:"file"`
	Mode    string `json:"mode"`
	Passed  bool   `json:"passed"`
	Updated bool   `json:"updated,omitempty"`
	*Failure
}

// Summary is how a suite ended.
type Summary struct {
	// Where is "in memory", or names the server.
	Where                   string
	Passed, Failed, Updated int
	// LeftBehind says that the scratch database could not be dropped.
	LeftBehind error
}

// Run runs every case, and reports each as it ends.
func (s Suite) Run(ctx context.Context, report func(Result) error) (summary Summary, _ error) {
	cases, err := s.load()
	if err != nil {
		return summary, InputError{err}
	}
	var sink Sink = &Memory{}
	summary.Where = "in memory"
	if s.MongoDB != nil {
		server, err := config.ParseMongoURI(*s.MongoDB)
		if err != nil {
			return summary, InputError{fmt.Errorf("--mongodb: %w", err)}
		}
		scratch, err := NewScratch(ctx, server)
		if err != nil {
			return summary, err
		}
		defer func() { summary.LeftBehind = scratch.Close() }()
		sink, summary.Where = scratch, "on MongoDB at "+server.Address()
	}
	for _, c := range cases {
		result, err := s.runCase(ctx, c, sink)
		if err == nil {
			summary.count(result)
			err = report(result)
		}
		if err != nil {
			return summary, err
		}
	}
	return summary, nil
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

func (s *Summary) count(result Result) {
	if result.Passed {
		s.Passed++
	} else {
		s.Failed++
	}
	if result.Updated {
		s.Updated++
	}
}
