package preview

import (
	"fmt"
	"strings"

	"mongo-processor/internal/terminal"
)

// maxValue is how many characters of a value the text shows. JSON has them all.
const maxValue = 160

// Text returns the report as whole lines that are safe for a terminal. label
// says which step it was, such as "line 3".
func (r Report) Text(label string) string {
	var out strings.Builder
	line := func(format string, args ...any) {
		out.WriteString(terminal.Message(fmt.Sprintf(format, args...)) + "\n")
	}
	if r.Bucket != "" {
		label += ", " + terminal.Text(r.Bucket+"/"+r.Key)
	}
	line("%s: %s: %s", label, r.Outcome, r.Reason)
	for _, change := range r.Changes {
		head := fmt.Sprintf("  %s master", change.Action)
		if change.VersionID != "" {
			head = fmt.Sprintf("  %s version %q", change.Action, change.VersionID)
		}
		switch {
		case change.CopyOf != "" && (len(r.Changes) > 1 || change.Action == Create):
			line("%s, as a copy of version %q", head, change.CopyOf)
		case change.Action == Update:
			line("%s", head)
			for _, field := range change.Fields {
				before, after := field.difference.Sides()
				line("    %s: %s -> %s", terminal.Text(field.Path), shorten(before), shorten(after))
			}
		default:
			line("%s%s", head, inOneLine(change.Fields))
		}
	}
	return out.String()
}

// inOneLine lists fields that have one side only.
func inOneLine(fields []Field) string {
	var out strings.Builder
	separator := ":"
	for _, field := range fields {
		fmt.Fprintf(&out, "%s %s %s", separator, field.Path, shorten(string(field.Before)+string(field.After)))
		separator = ","
	}
	return out.String()
}

func shorten(value string) string {
	count := 0
	for i := range value {
		if count++; count > maxValue {
			return value[:i] + "…"
		}
	}
	return value
}
