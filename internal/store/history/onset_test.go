package history

import (
	"slices"
	"testing"
	"time"
)

func TestTheOnsetIsWhereTheWorstRunBegan(t *testing.T) {
	usual := slices.Repeat([]int{9, 12, 7, 11, 0, 14}, 10)
	quiet := make([]int, 60)
	for name, c := range map[string]struct {
		damage []int
		want   int
	}{
		"in a quiet bucket":                {slices.Concat(quiet, []int{500, 900}, quiet), 60},
		"amid everyday deletes":            {slices.Concat(usual[:59], []int{5000, 9000}, usual), 59},
		"late in its first minute":         {slices.Concat(usual[:59], []int{60, 90000, 90000}, usual), 59},
		"that is still going on":           {slices.Concat(usual[:5], slices.Repeat([]int{800}, 100)), 5},
		"that fills the period":            {[]int{800, 790, 810, 805}, 0},
		"with a lull":                      {slices.Concat(usual[:59], []int{4000, 0, 0, 9000}, usual), 59},
		"long after a smaller clean-up":    {slices.Concat(usual, []int{900}, usual[:59], []int{9000, 9000}), 120},
		"of a single change":               {slices.Concat(quiet, []int{1}), 60},
		"in the only minute of the period": {[]int{3}, 0},
	} {
		since := time.Date(2026, time.March, 1, 14, 0, 0, 0, time.UTC)
		var s series
		for i, damage := range c.damage {
			s.add(since.Add(time.Duration(i)*time.Minute), damage)
		}
		if got := s.onset(since, since.Add(time.Duration(len(c.damage))*time.Minute)).Sub(since).Minutes(); got != float64(c.want) {
			t.Errorf("an attack %s: got minute %v, want %d", name, got, c.want)
		}
	}
}
