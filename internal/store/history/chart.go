package history

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/terminal"
	"mongo-processor/internal/when"
	"mongo-processor/processor"
)

const (
	// maxBins keeps a chart on one screen, and barWidth within a line.
	maxBins  = 24
	barWidth = 30
	day      = 24 * time.Hour
)

// Bin counts the changes after From and up to To: those that a rollback to From undoes first.
type Bin struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Writes leaves out the DeleteMarkers, which are how a versioned bucket is emptied.
	Writes        int `json:"writes"`
	DeleteMarkers int `json:"deleteMarkers"`
	Deletes       int `json:"deletes"`
}

func (b Bin) total() int { return b.Writes + b.DeleteMarkers + b.Deletes }

// Chart is consecutive bins of one width.
type Chart []Bin

// Chart counts the changes in scope, which must have an Until. With no Since it
// starts at the first. It is empty if there are none.
func (s *Store) Chart(ctx context.Context, scope Scope) (Chart, error) {
	since := scope.Since
	if since.IsZero() {
		first := []bson.D{stage("$match", scope.pages()), stage("$sort", bson.M{"time": 1}), stage("$limit", 1), stage("$project", bson.M{"time": 1})}
		err := each(ctx, s, first, func(r row) error {
			since = r.Time.Add(-time.Millisecond)
			return nil
		})
		if err != nil || since.IsZero() {
			return nil, err
		}
	}
	chart := newChart(since.Truncate(time.Millisecond), scope.Until.Truncate(time.Millisecond))
	origin, width := chart[0].From, chart[0].To.Sub(chart[0].From)
	pipeline := append(scope.rows("changes.before", "changes.record", "changes.fields"),
		stage("$match", bson.M{"changes.outcome": bson.M{"$in": bson.A{processor.Written, processor.Deleted}}}),
		stage("$group", bson.M{"count": bson.M{"$sum": 1}, "_id": bson.M{
			"end":     bson.M{"$toInt": bson.M{"$ceil": bson.M{"$divide": bson.A{bson.M{"$subtract": bson.A{"$time", origin}}, width.Milliseconds()}}}},
			"outcome": "$changes.outcome", "marker": "$changes.marker",
		}}),
	)
	type group struct {
		Count int `bson:"count"`
		Of    struct {
			End     int               `bson:"end"`
			Outcome processor.Outcome `bson:"outcome"`
			Marker  bool              `bson:"marker"`
		} `bson:"_id"`
	}
	found := false
	err := each(ctx, s, pipeline, func(g group) error {
		found = true
		switch bin := &chart[min(max(g.Of.End, 1), len(chart))-1]; {
		case g.Of.Outcome == processor.Deleted:
			bin.Deletes += g.Count
		case g.Of.Marker:
			bin.DeleteMarkers += g.Count
		default:
			bin.Writes += g.Count
		}
		return nil
	})
	if err != nil || !found {
		return nil, err
	}
	return chart, nil
}

// newChart returns empty bins that cover a period, and start at round local times.
func newChart(since, until time.Time) Chart {
	width := binWidth(until.Sub(since))
	_, seconds := since.Local().Zone()
	offset := time.Duration(seconds) * time.Second
	var chart Chart
	for from := since.Add(offset).Truncate(min(width, day)).Add(-offset).UTC(); len(chart) == 0 || from.Before(until); from = from.Add(width) {
		chart = append(chart, Bin{From: from, To: from.Add(width)})
	}
	return chart
}

func binWidth(period time.Duration) time.Duration {
	for _, round := range []struct {
		unit      time.Duration
		multiples []time.Duration
	}{
		{time.Second, []time.Duration{1, 2, 5, 10, 15, 30}},
		{time.Minute, []time.Duration{1, 2, 5, 10, 15, 30}},
		{time.Hour, []time.Duration{1, 2, 3, 6, 12}},
	} {
		for _, n := range round.multiples {
			if n*round.unit*maxBins >= period {
				return n * round.unit
			}
		}
	}
	return ((period-1)/(maxBins*day) + 1) * day
}

// Print draws a chart that is not empty.
func (c Chart) Print(w io.Writer) error {
	var sum Bin
	tallest := 1
	for _, bin := range c {
		tallest = max(tallest, bin.total())
		sum.Writes, sum.DeleteMarkers, sum.Deletes = sum.Writes+bin.Writes, sum.DeleteMarkers+bin.DeleteMarkers, sum.Deletes+bin.Deletes
	}
	// Rounded up, so that a single delete shows.
	bar := func(symbol string, count int) string {
		return strings.Repeat(symbol, (count*barWidth+tallest-1)/tallest)
	}
	table := terminal.NewTable("FROM", "WRITES", "MARKERS", "DELETES", "")
	add := func(label string, bin Bin, bars string) {
		table.Row(label, terminal.Count(bin.Writes), terminal.Count(bin.DeleteMarkers), terminal.Count(bin.Deletes), bars)
	}
	for _, bin := range c {
		add(when.Stamp(bin.From), bin, bar("+", bin.Writes)+bar("m", bin.DeleteMarkers)+bar("X", bin.Deletes))
	}
	add("total", sum, "")
	if err := table.Print(w); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\nEach row is %s:  + writes  m delete markers  X deletes\n", when.Span(c[0].To.Sub(c[0].From)))
	return err
}
