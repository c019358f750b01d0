package main

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
)

func TestADurationFlagTakesGoDurationsAndDays(t *testing.T) {
	for args, want := range map[string]time.Duration{
		"": time.Minute, "--wait=0": 0, "--wait=50ms": 50 * time.Millisecond, "--wait=.5s": time.Second / 2, "--wait=1d12h": 36 * time.Hour,
		"--wait=" + time.Duration(math.MaxInt64).String(): math.MaxInt64,
	} {
		var command cobra.Command
		var got time.Duration
		durationFlag(&command, &got, "wait", time.Minute, "")
		if err := command.ParseFlags(strings.Fields(args)); err != nil || got != want {
			t.Errorf("%q gives %v, %v; want %v", args, got, err, want)
		}
	}
}

func TestEveryDurationFlagRefusesWhatIsNoDurationBeforeItConnects(t *testing.T) {
	for command, flag := range map[string]string{"status": "--max-lag", "failover": "--wait", "verify": "--settle"} {
		for _, text := range []string{"", "30", "-1s", "soon"} {
			var out strings.Builder
			status := run(t.Context(), []string{command, flag + "=" + text}, nil, &out, &out)
			if status != exitUsage || !strings.Contains(out.String(), flag) || !strings.Contains(out.String(), "not a duration") {
				t.Errorf("%s %s=%s exits %d: %s", command, flag, text, status, &out)
			}
		}
	}
}
