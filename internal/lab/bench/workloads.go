package main

import (
	"context"
	"slices"
	"strings"
	"sync"
)

// workload is one row of the report.
type workload struct {
	name, mode string
	// against is the name of the workload that this one's ratio refers to.
	against string
	measure func(context.Context, *server) (figure, error)
}

func (w workload) key() string { return strings.TrimSpace(w.name + " " + w.mode) }

const (
	fewBuckets  = 4
	manyBuckets = 1000
	// A fifth as many names as entries gives each object about three versions.
	entriesPerName = 5
	largeEntries   = 200
	largeEntrySize = 4_000_000
	manyVersions   = 100_000
	withHistory    = `"history": {"retention": "72h"}`
)

func (b *bench) workloads() []workload {
	// Backlogs are made when first needed, and serve every run.
	fresh := sync.OnceValue(func() *backlog { return freshBacklog("fresh", b.entries, fewBuckets, 0) })
	churn := sync.OnceValue(func() *backlog { return churnBacklog(b.entries, b.entries/entriesPerName) })
	spread := sync.OnceValue(func() *backlog { return freshBacklog("spread", b.entries, manyBuckets, 0) })
	short := sync.OnceValue(func() *backlog { return freshBacklog("short", b.entries*2/5, fewBuckets, 0) })
	long := sync.OnceValue(func() *backlog { return freshBacklog("long", b.entries*4, fewBuckets, 0) })
	large := sync.OnceValue(func() *backlog { return freshBacklog("large", largeEntries, fewBuckets, largeEntrySize) })

	all := []workload{{name: "limit", measure: func(ctx context.Context, s *server) (figure, error) { return measureLimit(ctx, s, fresh()) }}}
	for _, mode := range b.modes {
		add := func(name, against string, backlog func() *backlog, workers int, settings string) {
			all = append(all, workload{name, mode, against, func(ctx context.Context, s *server) (figure, error) {
				return b.measureDrain(ctx, s, backlog(), setup{mode: mode, workers: workers, settings: settings})
			}})
		}
		add("fresh", "limit", fresh, 1, "")
		add("churn", "limit", churn, 1, "")
		add("1,000 buckets", "fresh", spread, 1, "")
		add("two workers", "churn", churn, 2, "")
		add("history, new", "fresh", fresh, 1, withHistory)
		add("history, changed", "churn", churn, 1, withHistory)
		add("memory, short", "", short, 1, "")
		add("memory, long", "memory, short", long, 1, "")
		add("memory, 4 MB", "memory, short", large, 1, "")
		for _, depth := range []struct {
			name, against string
			versions      int
		}{{"versions, one", "", 1}, {"versions, 100,000", "versions, one", manyVersions}} {
			all = append(all, workload{depth.name, mode, depth.against, func(ctx context.Context, s *server) (figure, error) {
				return b.measureVersions(ctx, s, mode, depth.versions)
			}})
		}
		all = append(all, workload{"latency", mode, "", func(ctx context.Context, s *server) (figure, error) { return b.measureLatency(ctx, s, mode) }})
	}
	if !slices.Contains(b.modes, "dr") {
		return all
	}
	return append(all,
		workload{"replay", "dr", "fresh", func(ctx context.Context, s *server) (figure, error) { return b.measureReplay(ctx, s, fresh()) }},
		workload{"verify", "dr", "", func(ctx context.Context, s *server) (figure, error) { return b.measureVerify(ctx, s, fresh()) }},
	)
}
