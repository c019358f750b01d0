// Package logging writes logs in the format of Zenko's other services, or as
// readable text on a terminal.
package logging

import (
	"io"
	"log/slog"
	"os"
	"time"

	"mongo-processor/internal/terminal"
)

// New returns a logger that writes to w the lines at or above level. No attribute may
// be named "msg", or be a time named "time": slog does not tell those from its own.
func New(w io.Writer, level slog.Level) *slog.Logger {
	if terminal.IsTerminal(w) {
		return slog.New(newTextHandler(w, level))
	}
	hostname, _ := os.Hostname() // A log is worth having without it.
	handler := slog.NewJSONHandler(escapingWriter{w}, &slog.HandlerOptions{Level: level, ReplaceAttr: zenkoField})
	return slog.New(handler).With(
		"name", ownField(slog.StringValue("mongo-processor")),
		"hostname", ownField(slog.StringValue(hostname)),
		"pid", ownField(slog.IntValue(os.Getpid())),
	)
}

func newTextHandler(w io.Writer, level slog.Level) slog.Handler {
	return slog.NewTextHandler(escapingWriter{w}, &slog.HandlerOptions{Level: level, ReplaceAttr: textField})
}

// ownField marks a field that every line has.
type ownField slog.Value

// zenkoField respells slog's own fields, and appends "_" to a key that would shadow a field of the line.
func zenkoField(_ []string, a slog.Attr) slog.Attr {
	switch value := a.Value.Any().(type) {
	case ownField:
		return slog.Attr{Key: a.Key, Value: slog.Value(value)}
	case slog.Level:
		return slog.String(a.Key, levelName(value))
	case time.Time:
		if a.Key == slog.TimeKey {
			return slog.Int64(a.Key, value.UnixMilli())
		}
	case time.Duration:
		a.Value = slog.StringValue(value.String()) // "1.5s", where slog has bare nanoseconds
	}
	switch a.Key {
	case slog.MessageKey:
		a.Key = "message"
	case "name", "time", "level", "message", "hostname", "pid":
		a.Key += "_"
	}
	return a
}

func textField(groups []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey && a.Value.Kind() == slog.KindTime {
		return slog.String(a.Key, a.Value.Time().Format(time.TimeOnly))
	}
	return zenkoField(groups, a)
}

// escapingWriter escapes the hidden runes that slog leaves bare, such as DEL. JSON
// lines reach terminals too, through kubectl logs, and decode to the same.
type escapingWriter struct{ w io.Writer }

func (e escapingWriter) Write(line []byte) (int, error) {
	if _, err := io.WriteString(e.w, terminal.JSON(string(line))); err != nil {
		return 0, err
	}
	return len(line), nil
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
