package history

import "time"

// unusual is how many times the earlier average a minute must have, to be part of the run that follows it.
const unusual = 3

// series is a bucket's damage in each minute that has any, in order.
type series []minute

type minute struct {
	start  time.Time
	damage int
}

func (s *series) add(start time.Time, damage int) {
	switch last := len(*s) - 1; {
	case damage == 0:
	case last >= 0 && (*s)[last].start.Equal(start):
		(*s)[last].damage += damage
	default:
		*s = append(*s, minute{start, damage})
	}
}

// onset returns the start of the run of minutes that most exceeds the period's
// average, so that a bucket's everyday deletes do not pass for the beginning of
// an attack. It is zero if there is no damage.
func (s series) onset(since, until time.Time) time.Time {
	if len(s) == 0 {
		return time.Time{}
	}
	since = since.Truncate(time.Minute)
	before := make([]float64, len(s)+1) // the damage before each minute
	for i, m := range s {
		before[i+1] = before[i] + float64(m.damage)
	}
	elapsed := func(i int) float64 { return s[i].start.Sub(since).Minutes() }
	// With one minute to spare, a period that is all attack is still above its average.
	average := before[len(s)] / (until.Sub(since).Minutes() + 2)

	var first, candidate int
	var greatest float64
	for i := range s {
		surplus := func(from int) float64 { return before[i+1] - before[from] - average*(elapsed(i)+1-elapsed(from)) }
		if surplus(i) > surplus(candidate) {
			candidate = i
		}
		if excess := surplus(candidate); excess > greatest {
			first, greatest = candidate, excess
		}
	}
	// A run's first minutes can be below that average: it began late in one, or slowly.
	for first > 0 && elapsed(first)-elapsed(first-1) == 1 && float64(s[first-1].damage)*elapsed(first-1) >= unusual*before[first-1] {
		first--
	}
	return s[first].start
}
