package triage

import (
	"cmp"
	"context"
	"slices"

	"mongo-processor/config"
	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/terminal"
	"mongo-processor/internal/when"
)

// List is the command "parked list".
func List(ctx context.Context, env job.Env, choice Choice) error {
	return With(ctx, env, config.NeedSink, choice, func(chosen Chosen) error {
		list := listing{Chosen: chosen}
		err := chosen.Store.Walk(ctx, chosen.Filter, list.detail(), list.print)
		if err == nil && list.count == 0 && !env.JSON {
			env.Sayf("%s", choice.NoneFound())
		}
		return err
	})
}

// Summarize is the command "parked list --summary".
func Summarize(ctx context.Context, env job.Env, choice Choice) error {
	return With(ctx, env, config.NeedSink, choice, func(chosen Chosen) error {
		tallies, err := chosen.Store.Tallies(ctx, chosen.Filter)
		switch {
		case err != nil:
			return err
		case env.JSON:
			return job.PrintJSON(env.Stdout, tallies...)
		case len(tallies) == 0:
			env.Sayf("%s", choice.NoneFound())
			return nil
		}
		table, total := terminal.NewTable("CAUSE", "BUCKET", "ENTRIES"), 0
		for _, tally := range tallies {
			table.Row(string(tally.Cause), cmp.Or(tally.Bucket, "-"), terminal.Count(tally.Entries))
			total += tally.Entries
		}
		if err := table.Print(env.Stdout); err != nil {
			return err
		}
		env.Sayf("%s in all.", terminal.Plural(total, "entry", "entries"))
		return nil
	})
}

// listing prints entries a page at a time, so that any number fit in memory.
type listing struct {
	Chosen
	count int
}

func (l *listing) detail() parked.Detail {
	if l.JSON {
		return parked.Whole
	}
	return parked.Summary
}

func (l *listing) print(page []*parked.Entry) error {
	first := l.count == 0
	l.count += len(page)
	if l.JSON {
		for _, entry := range page {
			if err := job.PrintJSON(l.Stdout, entry.View()); err != nil {
				return err
			}
		}
		return nil
	}
	table := terminal.NewTable()
	row := func(topic string, cells ...string) {
		if l.Filter.Topic == "" {
			cells = slices.Insert(cells, 2, topic)
		}
		table.Row(cells...)
	}
	if first {
		row("TOPIC", "ID", "PARKED", "RECORD", "STATE", "CAUSE", "OBJECT", "ERROR")
	}
	for _, e := range page {
		row(e.Topic, e.ID, when.Stamp(e.Time), e.Place(), string(e.State), string(e.Cause), objectName(e), e.Error)
	}
	return table.Print(l.Stdout)
}

// objectName is cut short, since one long name would push every row's error out of sight.
func objectName(e *parked.Entry) string {
	const maxRunes = 60
	if e.Bucket == "" && e.Name == "" {
		return "-"
	}
	if name := []rune(e.Bucket + "/" + e.Name); len(name) > maxRunes {
		return string(name[:maxRunes-1]) + "…"
	}
	return e.Bucket + "/" + e.Name
}
