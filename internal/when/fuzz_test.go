package when

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

func FuzzAnAgeIsNeverNegativeAndAnyOtherTimeIgnoresTheClock(f *testing.F) {
	for _, seed := range []string{
		"now", "90m", "1.5d2h ago", "0s", "106751d", "106751d23h47m16.854775807s", "106752d", "1d-1h", "-1h", "5", "d", "",
		"2025-03-01", " 2025-03-01 14:30 ", "2025-03-01t14:30:00z", "2025-03-01T14:30:00.5+0100", "2025-02-30", "0000-01-01T00:00+23:59",
	} {
		f.Add(seed)
	}
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, text string) {
		if age, ok := ParseDuration(text); ok {
			rounded, ok := ParseDuration(Span(age))
			if age < 0 || !ok || rounded > age || age-rounded >= time.Hour {
				t.Fatalf("%q is read as %v, written as %s, and read again as %v", text, age, Span(age), rounded)
			}
		}
		instant, err := Parse(text, now)
		if err != nil {
			if !strings.Contains(err.Error(), strconv.Quote(text)) {
				t.Fatalf("the error does not quote %q: %v", text, err)
			}
			return
		}
		later, err := Parse(text, now.Add(time.Hour))
		if isAge := later.Sub(instant) == time.Hour && !instant.After(now); err != nil || !isAge && !later.Equal(instant) {
			t.Fatalf("%q is %v, and an hour later %v, %v", text, instant, later, err)
		}
	})
}
