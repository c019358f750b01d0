// Package when reads the times that operators type, says them back, and sleeps.
package when

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Forms describes what Parse accepts, for help texts and errors.
const Forms = `2025-03-01T14:30:00Z, "2025-03-01 14:30" or 2025-03-01 (local time), or an age such as 90m or 2d`

const day = 24 * time.Hour

var (
	layouts = []string{
		time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700",
		"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
	}
	leadingDays = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(.*)$`)
	// ageShape leaves out a bare 0, and a sign, which would suggest the future.
	ageShape = regexp.MustCompile(`^\d[^+-]*[a-z]$`)
)

// Parse reads an RFC 3339 time; a date, or a date and time, in now's zone; or
// an age, which counts back from now. A bare number is refused: it has no unit.
func Parse(text string, now time.Time) (time.Time, error) {
	trimmed := strings.TrimSpace(text)
	stamp := strings.ToUpper(strings.Replace(trimmed, " ", "T", 1))
	for _, layout := range layouts {
		if instant, err := time.ParseInLocation(layout, stamp, now.Location()); err == nil {
			return instant, nil
		}
	}
	if trimmed == "now" {
		return now, nil
	}
	trimmed = strings.TrimSuffix(trimmed, " ago")
	if age, ok := ParseDuration(trimmed); ok && ageShape.MatchString(trimmed) {
		return now.Add(-age), nil
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write it as %s", text, Forms)
}

// ParseDuration reads a Go duration that is not negative, and may start with days.
func ParseDuration(text string) (_ time.Duration, ok bool) {
	var days float64
	if parts := leadingDays.FindStringSubmatch(text); parts != nil {
		days, _ = strconv.ParseFloat(parts[1], 64) // too large is +Inf
		text = cmp.Or(parts[2], "0")
	}
	rest, err := time.ParseDuration(text)
	total := time.Duration(days*float64(day)) + rest
	if err != nil || rest < 0 || days*float64(day) >= math.MaxInt64 || total < 0 {
		return 0, false
	}
	return total, true
}

// Stamp writes an instant in the local zone, to the second, in a form that Parse reads.
func Stamp(instant time.Time) string { return instant.Local().Format(time.RFC3339) }

// Format states an instant without ambiguity, and how far it is from now:
// "2025-03-01T14:30:00+01:00 (1h30m ago)".
func Format(instant, now time.Time) string {
	stamp := instant.In(now.Location()).Format(time.RFC3339)
	if instant.Sub(now) >= time.Second {
		return fmt.Sprintf("%s (in %s)", stamp, Span(instant.Sub(now)))
	}
	return fmt.Sprintf("%s (%s ago)", stamp, Span(now.Sub(instant)))
}

// Span writes a duration in its two largest units, rounded down: "2d3h", "1m30s", "45s".
func Span(d time.Duration) string {
	units := []struct {
		size time.Duration
		name string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}}
	for i, unit := range units[:len(units)-1] {
		if d < unit.size {
			continue
		}
		text := fmt.Sprintf("%d%s", d/unit.size, unit.name)
		if next := units[i+1]; d%unit.size >= next.size {
			text += fmt.Sprintf("%d%s", d%unit.size/next.size, next.name)
		}
		return text
	}
	return fmt.Sprintf("%ds", max(0, d/time.Second))
}
