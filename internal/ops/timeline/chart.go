package timeline

import (
	"context"
	"fmt"
	"strings"

	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/store/history"
	"mongo-processor/internal/terminal"
	"mongo-processor/internal/when"
)

// rankedBuckets keeps the ranking on one screen.
const rankedBuckets = 20

func chart(ctx context.Context, site *job.Site, scope history.Scope) error {
	survey, err := history.NewStore(site.Sink).Survey(ctx, scope)
	switch {
	case err != nil:
		return err
	case len(survey.Buckets) == 0:
		site.Sayf(noChanges)
		return nil
	case site.JSON && scope.Bucket == "":
		return job.PrintJSON(site.Stdout, survey.Buckets...)
	case site.JSON:
		err = job.PrintJSON(site.Stdout, survey.Chart...)
	case len(survey.Chart) > 0:
		site.Sayf("")
		err = survey.Chart.Print(site.Stdout)
	}
	switch {
	case err != nil:
		return err
	case scope.Bucket == "":
		return rank(site, survey.Buckets)
	case len(survey.Buckets[0].Events) > 0:
		return listRecord(ctx, site, scope)
	default:
		return nil
	}
}

// rank prints the most damaged buckets.
func rank(site *job.Site, tallies []history.Tally) error {
	table := terminal.NewTable("BUCKET", "DAMAGE", "BEGAN", "DELETES", "MARKERS", "OVERWRITES", "WRITES", "THE BUCKET ITSELF")
	for _, t := range tallies[:min(len(tallies), rankedBuckets)] {
		began := "-"
		if !t.Began.IsZero() {
			began = when.Stamp(t.Began)
		}
		table.Row(t.Bucket, terminal.Count(t.Damage), began, terminal.Count(t.Deletes), terminal.Count(t.DeleteMarkers),
			terminal.Count(t.Overwrites), terminal.Count(t.Writes), describeEvents(t.Events))
	}
	site.Sayf("")
	if err := table.Print(site.Stdout); err != nil {
		return err
	}
	if more := len(tallies) - rankedBuckets; more > 0 {
		site.Sayf("and %s; --json lists them all", terminal.Plural(more, "more bucket", "more buckets"))
	}
	site.Sayf("\nDamage is deletes, markers, overwrites and changes to the bucket itself, honest ones too. BEGAN is the minute when its worst run began.")
	return nil
}

func describeEvents(events map[history.Event]int) string {
	var words []string
	for _, event := range []history.Event{history.Deleted, history.Replaced, history.Updated, history.Created} {
		switch count := events[event]; {
		case count == 1:
			words = append(words, string(event))
		case count > 1:
			words = append(words, fmt.Sprintf("%s %s times", event, terminal.Count(count)))
		}
	}
	return strings.Join(words, ", ")
}

// listRecord prints the changes to one bucket's own record.
func listRecord(ctx context.Context, site *job.Site, scope history.Scope) error {
	site.Sayf("")
	return history.NewStore(site.Sink).BucketEntries(ctx, scope, func(e history.BucketEntry) error {
		text := fmt.Sprintf("%s  the bucket was %s by %s", history.Stamp(e.Time), e.Event, e.Origin)
		if len(e.Fields) > 0 {
			text += ": " + strings.Join(e.Fields, ", ")
		}
		site.Sayf("%s", terminal.Text(text))
		return nil
	})
}
