package logging

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"mongo-processor/config"
	"mongo-processor/internal/terminal"
)

const hostile = "a\x00\n\x1b[2J\x7f\u009b\u202e\U000e0041é"

func decode(t *testing.T, line string) map[string]any {
	t.Helper()
	var fields map[string]any
	if err := json.Unmarshal([]byte(line), &fields); err != nil {
		t.Fatalf("%q: %v", line, err)
	}
	return fields
}

func TestALineHasZenkosFieldsAndNoAttributeShadowsThem(t *testing.T) {
	hostname, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		New(&out, slog.LevelInfo).With("name", "a", "time", "b", "took", 1500*time.Millisecond).
			With(slog.Group("", "level", "d", "message", "e")).
			Warn("hello", "pid", "f", "hostname", "g")
		want := map[string]any{
			"name": "mongo-processor", "time": float64(time.Now().UnixMilli()), "level": "warn",
			"message": "hello", "hostname": hostname, "pid": float64(os.Getpid()),
			"name_": "a", "time_": "b", "level_": "d", "message_": "e",
			"pid_": "f", "hostname_": "g", "took": "1.5s",
		}
		if diff := cmp.Diff(want, decode(t, out.String())); diff != "" {
			t.Error(diff)
		}
	})
}

func TestTheLevelSelectsLines(t *testing.T) {
	for level, want := range map[slog.Level]string{
		config.LevelTrace: "trace debug info warn error", slog.LevelDebug: "debug info warn error",
		slog.LevelInfo: "info warn error", slog.LevelWarn: "warn error", slog.LevelError: "error",
	} {
		var out strings.Builder
		log := New(&out, level)
		for l := config.LevelTrace; l <= slog.LevelError; l += 4 {
			log.Log(t.Context(), l, "hello")
		}
		var got []string
		for line := range strings.Lines(out.String()) {
			got = append(got, decode(t, line)["level"].(string))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("at %q: got %v, want %s", level, got, want)
		}
	}
}

func TestControlCharactersStayTextInJSON(t *testing.T) {
	var out strings.Builder
	New(&out, slog.LevelInfo).Info(hostile, hostile, errors.New(hostile))
	line := strings.TrimSuffix(out.String(), "\n")
	if strings.ContainsFunc(line, terminal.Hidden) {
		t.Errorf("%q holds a hidden rune", line)
	}
	if fields := decode(t, line); fields["message"] != hostile || fields[hostile] != hostile {
		t.Errorf("%q does not decode to what was logged", line)
	}
}

func TestATerminalGetsOneReadableEscapedLine(t *testing.T) {
	var out strings.Builder
	log := slog.New(newTextHandler(&out, slog.LevelInfo)).With("topic", "t").WithGroup("entry")
	log.Debug("below the level")
	log.Warn("parked\x7f", "key", hostile, "error", errors.New(`no "b"`), slog.Group("at", "offset", 7))
	want := ` level=warn message=parked\u007f topic=t entry.key="a\x00\n\x1b[2J\x7f\u009b\u202e\U000e0041é"` +
		` entry.error="no \"b\"" entry.at.offset=7` + "\n"
	if got := out.String()[len("time=15:04:05"):]; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

// throttled runs step once a second and returns the lines logged, without their times.
func throttled(t *testing.T, seconds int, step func(second int, throttle *Throttle)) (lines []string) {
	t.Helper()
	synctest.Test(t, func(*testing.T) {
		var out strings.Builder
		throttle := NewThrottle(slog.New(newTextHandler(&out, slog.LevelInfo)), slog.LevelError)
		for second := range seconds {
			step(second, throttle)
			time.Sleep(time.Second)
		}
		for line := range strings.Lines(out.String()) {
			lines = append(lines, strings.TrimSpace(line[len("time=15:04:05"):]))
		}
	})
	return lines
}

func TestAnOutageIsLoggedAtOnceThenEveryTenSecondsThenAtItsEnd(t *testing.T) {
	got := throttled(t, 40, func(second int, throttle *Throttle) {
		if second >= 1 && second <= 15 || second == 17 || second == 39 {
			throttle.Failed("down", "at", second)
		} else {
			throttle.Recovered("up")
		}
	})
	want := []string{
		"level=error message=down at=1",
		"level=error message=down at=11 failures=11 failingFor=10s",
		"level=info message=up failures=15 failingFor=15s",
		"level=error message=down at=39",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFlappingDoesNotFloodTheLog(t *testing.T) {
	got := throttled(t, 20, func(_ int, throttle *Throttle) {
		throttle.Failed("down")
		throttle.Recovered("up")
	})
	if len(got) != 4 {
		t.Errorf("got %q, want two failures and two recoveries", got)
	}
}
