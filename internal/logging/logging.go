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
// debug, info, warn or error, in any letter case. Anything else means info.
func New(w io.Writer, level string) *slog.Logger {
	if terminal.IsTerminal(w) {
		return slog.New(newTextHandler(w, parseLevel(level)))
	}
	return slog.New(newJSONHandler(w, parseLevel(level)))
}

func parseLevel(name string) slog.Level {
	for _, level := range []slog.Level{LevelTrace, slog.LevelDebug, slog.LevelWarn, slog.LevelError} {
		if strings.EqualFold(name, levelName(level)) {
			return level
		}
	}
	return slog.LevelInfo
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
