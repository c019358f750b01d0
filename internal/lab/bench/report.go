package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"mongo-processor/internal/terminal"
)

// figure is one run of one workload.
type figure struct {
	entries              int
	took, cpu, mongodCPU time.Duration
	peak                 int64
	notes                []note
}

// note is a result that is not a speed.
type note struct {
	format string
	value  float64
}

// percentile notes the delay that so many in a hundred do not exceed.
func percentile(name string, delays []time.Duration, percent int) note {
	delay := slices.Sorted(slices.Values(delays))[min(len(delays)*percent/100, len(delays)-1)]
	return note{name + " %.0f ms", delay.Seconds() * 1000}
}

func (f figure) noted() []string {
	var texts []string
	for _, n := range f.notes {
		texts = append(texts, fmt.Sprintf(n.format, n.value))
	}
	return texts
}

func (f figure) speed() float64 { return float64(f.entries) / f.took.Seconds() }

// cells are the speed, both CPU times and the peak memory, each empty if it was not measured.
func (f figure) cells() []string {
	cells := make([]string, 4)
	if f.entries == 0 {
		return cells
	}
	cells[0] = terminal.Count(int(f.speed()))
	for i, cpu := range []time.Duration{f.cpu, f.mongodCPU} {
		if cpu > 0 {
			cells[1+i] = terminal.Count(cpu.Microseconds()/int64(f.entries)) + " µs"
		}
	}
	if f.peak > 0 {
		cells[3] = fmt.Sprintf("%d MiB", f.peak>>20)
	}
	return cells
}

func (f figure) String() string { return strings.Join(append(f.cells(), f.noted()...), "  ") }

// median returns the middle run by speed, with the greatest peak of any and each note's own median.
func median(runs []figure) figure {
	middle := slices.SortedFunc(slices.Values(runs), func(a, b figure) int { return cmp.Compare(a.took, b.took) })[len(runs)/2]
	for _, run := range runs {
		middle.peak = max(middle.peak, run.peak)
	}
	middle.notes = slices.Clone(middle.notes)
	for i := range middle.notes {
		byNote := slices.SortedFunc(slices.Values(runs), func(a, b figure) int { return cmp.Compare(a.notes[i].value, b.notes[i].value) })
		middle.notes[i] = byNote[len(runs)/2].notes[i]
	}
	return middle
}

// compare gives the median of the ratios that each run has to its own baseline.
func (w workload) compare(runs, baselines []figure) string {
	what, value := "", figure.speed
	if strings.HasPrefix(w.name, "memory") {
		what, value = "the peak of ", func(f figure) float64 { return float64(f.peak) }
	}
	ratios := make([]float64, len(runs))
	for i, run := range runs {
		ratios[i] = value(run) / value(baselines[i])
	}
	slices.Sort(ratios)
	text := fmt.Sprintf("%.2f of %s%q", (ratios[(len(ratios)-1)/2]+ratios[len(ratios)/2])/2, what, w.against)
	if len(ratios) > 1 {
		text += fmt.Sprintf(" (%.2f to %.2f)", ratios[0], ratios[len(ratios)-1])
	}
	return text
}

func (b *bench) report(workloads []workload) error {
	table := terminal.NewTable("WORKLOAD", "MODE", "ENTRIES/S", "OUR CPU", "MONGOD CPU", "PEAK", "RESULT")
	for _, w := range workloads {
		runs := b.figures[w.key()]
		f := median(runs)
		var results []string
		for _, base := range workloads {
			if w.isAgainst(base) {
				results = append(results, w.compare(runs, b.figures[base.key()]))
			}
		}
		results = append(results, f.noted()...)
		table.Row(slices.Concat([]string{w.name, w.mode}, f.cells(), []string{strings.Join(results, "; ")})...)
	}
	return table.Print(os.Stdout)
}
