package when

import (
	"strings"
	"testing"
	"time"
)

var now = time.Date(2025, 3, 10, 12, 0, 0, 0, time.FixedZone("", 2*60*60))

func TestParseReadsEveryForm(t *testing.T) {
	for text, want := range map[string]string{
		"2025-03-01T14:30:00Z":      "2025-03-01T14:30:00Z",
		"2025-03-01t14:30:00.25z":   "2025-03-01T14:30:00.25Z",
		"2025-03-01 14:30:00-05:00": "2025-03-01T19:30:00Z",
		"2025-03-01T14:30:00+0100":  "2025-03-01T13:30:00Z",
		"2025-03-01T14:30Z":         "2025-03-01T14:30:00Z",
		"2025-03-01 14:30:15":       "2025-03-01T12:30:15Z",
		" 2025-03-01T14:30 ":        "2025-03-01T12:30:00Z",
		"2025-03-01":                "2025-02-28T22:00:00Z",
		"90m":                       "2025-03-10T08:30:00Z",
		"2d":                        "2025-03-08T10:00:00Z",
		"1.5d":                      "2025-03-08T22:00:00Z",
		"1d12h ago":                 "2025-03-08T22:00:00Z",
		"now":                       "2025-03-10T10:00:00Z",
	} {
		got, err := Parse(text, now)
		if err != nil || got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("Parse(%q) = %v, %v; want %s", text, got.UTC(), err, want)
		}
	}
}

func TestParseRefusesWhatItWouldHaveToGuess(t *testing.T) {
	for _, text := range []string{"", "0", "1700000000", "-2h", "+2h", "2d+3h", "106751d24h", "2d0", "2d-1h", "2d3", "d", "14:30", "03/01/2025", "2025-02-30", "999999999d", "yesterday"} {
		if got, err := Parse(text, now); err == nil || !strings.Contains(err.Error(), Forms) {
			t.Errorf("Parse(%q) = %v, %v; want an error that lists the forms", text, got, err)
		}
	}
}

func TestFormatGivesTheZoneAndTheDistance(t *testing.T) {
	for offset, want := range map[time.Duration]string{
		0:                 "2025-03-10T12:00:00+02:00 (0s ago)",
		-90 * time.Minute: "2025-03-10T10:30:00+02:00 (1h30m ago)",
		-2 * day:          "2025-03-08T12:00:00+02:00 (2d ago)",
		61 * time.Second:  "2025-03-10T12:01:01+02:00 (in 1m1s)",
	} {
		if got := Format(now.Add(offset).UTC(), now); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
