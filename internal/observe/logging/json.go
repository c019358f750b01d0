package logging

import (
	"context"
	"io"
	"log/slog"
	"os"
	"slices"

	"mongo-processor/internal/terminal"
)

const serviceName = "mongo-processor"

func newJSONHandler(w io.Writer, level slog.Level) slog.Handler {
	hostname, err := os.Hostname()
	if err != nil {
		hostname = "unknown"
	}
	handler := slog.NewJSONHandler(escapingWriter{w}, &slog.HandlerOptions{Level: level, ReplaceAttr: zenkoField})
	return fieldGuard{handler.WithAttrs([]slog.Attr{
		slog.String("name", serviceName),
		slog.String("hostname", hostname),
		slog.Int("pid", os.Getpid()),
	})}
}

// zenkoField respells slog's own fields. fieldGuard has made sure that no
// attribute has one of their keys.
func zenkoField(_ []string, a slog.Attr) slog.Attr {
	switch {
	case a.Key == slog.TimeKey:
		return slog.Int64("time", a.Value.Time().UnixMilli())
	case a.Key == slog.MessageKey:
		a.Key = "message"
	case a.Key == slog.LevelKey:
		if level, ok := a.Value.Any().(slog.Level); ok {
			return slog.String("level", levelName(level))
		}
	case a.Value.Kind() == slog.KindDuration:
		return slog.String(a.Key, a.Value.String()) // "1.5s", where slog has bare nanoseconds
	}
	return a
}

// fieldGuard appends "_" to any key that would shadow a field of the line itself.
type fieldGuard struct{ slog.Handler }

func (g fieldGuard) Handle(ctx context.Context, r slog.Record) error {
	guarded := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	for a := range r.Attrs {
		guarded.AddAttrs(guardAttr(a))
	}
	return g.Handler.Handle(ctx, guarded)
}

func (g fieldGuard) WithAttrs(attrs []slog.Attr) slog.Handler {
	return fieldGuard{g.Handler.WithAttrs(guardAttrs(attrs))}
}

func (g fieldGuard) WithGroup(name string) slog.Handler {
	return fieldGuard{g.Handler.WithGroup(guardKey(name))}
}

func guardAttrs(attrs []slog.Attr) []slog.Attr {
	attrs = slices.Clone(attrs)
	for i, a := range attrs {
		attrs[i] = guardAttr(a)
	}
	return attrs
}

func guardAttr(a slog.Attr) slog.Attr {
	value := a.Value.Resolve()
	if value.Kind() == slog.KindGroup {
		value = slog.GroupValue(guardAttrs(value.Group())...)
	}
	return slog.Attr{Key: guardKey(a.Key), Value: value}
}

func guardKey(key string) string {
	switch key {
	case "name", "time", "level", "message", "hostname", "pid", slog.MessageKey:
		return key + "_"
	}
	return key
}

// escapingWriter escapes the hidden runes that JSON allows bare, such as DEL and
// the C1 controls: these lines reach terminals too, through kubectl logs. Such
// runes occur only inside strings, so the decoded line is unchanged.
type escapingWriter struct{ w io.Writer }

func (e escapingWriter) Write(line []byte) (int, error) {
	if _, err := io.WriteString(e.w, terminal.JSON(string(line))); err != nil {
		return 0, err
	}
	return len(line), nil
}
