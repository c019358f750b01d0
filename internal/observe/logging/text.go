package logging

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"mongo-processor/internal/terminal"
)

// textHandler writes `15:04:05 WARN  message key=value key="two words"`.
type textHandler struct {
	w     io.Writer
	mu    *sync.Mutex // shared with the handlers derived from this one
	level slog.Level
	attrs string // from WithAttrs, already formatted
	group string // from WithGroup: "outer.inner."
}

func newTextHandler(w io.Writer, level slog.Level) slog.Handler {
	return textHandler{w: w, mu: new(sync.Mutex), level: level}
}

func (h textHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h textHandler) Handle(_ context.Context, r slog.Record) error {
	var line strings.Builder
	fmt.Fprintf(&line, "%s %-5s %s%s",
		r.Time.Format(time.TimeOnly), strings.ToUpper(levelName(r.Level)), terminal.Text(r.Message), h.attrs)
	for a := range r.Attrs {
		writeAttr(&line, h.group, a)
	}
	line.WriteByte('\n')

	h.mu.Lock()
	defer h.mu.Unlock()
	_, err := io.WriteString(h.w, line.String())
	return err
}

func (h textHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	var text strings.Builder
	for _, a := range attrs {
		writeAttr(&text, h.group, a)
	}
	h.attrs += text.String()
	return h
}

func (h textHandler) WithGroup(name string) slog.Handler {
	h.group += name + "."
	return h
}

func writeAttr(line *strings.Builder, group string, a slog.Attr) {
	value := a.Value.Resolve()
	switch {
	case value.Kind() == slog.KindGroup:
		if a.Key != "" {
			group += a.Key + "."
		}
		for _, member := range value.Group() {
			writeAttr(line, group, member)
		}
	case a.Equal(slog.Attr{}):
	case value.Kind() == slog.KindTime:
		fmt.Fprintf(line, " %s=%s", word(group+a.Key), value.Time().Format(time.RFC3339))
	default:
		fmt.Fprintf(line, " %s=%s", word(group+a.Key), word(value.String()))
	}
}

// word escapes s, and quotes it if it could be taken for more than one value.
func word(s string) string {
	s = terminal.Text(s)
	if s != "" && !strings.ContainsAny(s, ` "=`) {
		return s
	}
	return `"` + strings.ReplaceAll(s, `"`, `\"`) + `"`
}
