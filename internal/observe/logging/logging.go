// Package logging writes logs in the format of Zenko's other services, or as
// readable text on a terminal.
package logging

import (
	"io"
	"log/slog"
	"strings"

	"mongo-processor/internal/terminal"
)

// LevelTrace is Backbeat's level below debug.
const LevelTrace = slog.LevelDebug - 4

// New returns a logger that writes to w the lines at or above level: trace,
// debug, info, warn or error, in any letter case, or the String of a slog.Level.
// Anything else means info.
func New(w io.Writer, level string) *slog.Logger {
	if terminal.IsTerminal(w) {
		return slog.New(newTextHandler(w, parseLevel(level)))
	}
	return slog.New(newJSONHandler(w, parseLevel(level)))
}

func parseLevel(name string) slog.Level {
	if strings.EqualFold(name, "trace") {
		return LevelTrace
	}
	var level slog.Level
	if err := level.UnmarshalText([]byte(name)); err != nil {
		return slog.LevelInfo
	}
	return level
}

func levelName(level slog.Level) string {
	switch {
	case level < slog.LevelDebug:
		return "trace"
	case level < slog.LevelInfo:
		return "debug"
	case level < slog.LevelWarn:
		return "info"
	case level < slog.LevelError:
		return "warn"
	default:
		return "error"
	}
}
