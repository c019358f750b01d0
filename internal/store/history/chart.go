package history

import (
	"fmt"
	"io"
	"strings"
	"time"

	"mongo-processor/internal/terminal"
	"mongo-processor/internal/when"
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
	Counts
}

// Chart is consecutive bins of one width.
type Chart []Bin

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
	var sum Counts
	tallest := 1
	for _, bin := range c {
		tallest = max(tallest, bin.total())
		sum.add(bin.Counts)
	}
	// Rounded up, so that a single delete shows.
	bar := func(symbol string, count int) string {
		return strings.Repeat(symbol, (count*barWidth+tallest-1)/tallest)
	}
	table := terminal.NewTable("FROM", "WRITES", "MARKERS", "DELETES", "OVERWRITES", "")
	add := func(label string, n Counts, bars string) {
		table.Row(label, terminal.Count(n.Writes), terminal.Count(n.DeleteMarkers), terminal.Count(n.Deletes), terminal.Count(n.Overwrites), bars)
	}
	for _, bin := range c {
		add(when.Stamp(bin.From), bin.Counts, bar("+", bin.Writes-bin.Overwrites)+bar("o", bin.Overwrites)+bar("m", bin.DeleteMarkers)+bar("X", bin.Deletes))
	}
	add("total", sum, "")
	if err := table.Print(w); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\nEach row is %s:  + writes  o overwrites, which count as writes too  m delete markers  X deletes\n", when.Span(c[0].To.Sub(c[0].From)))
	return err
}
