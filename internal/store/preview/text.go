package preview

import (
	"bytes"
	"fmt"
	"slices"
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
	for i, change := range r.Changes {
		head := fmt.Sprintf("  %s master", change.Action)
		if change.VersionID != "" {
			head = fmt.Sprintf("  %s version %q", change.Action, change.VersionID)
		}
		if change.CopyOf != "" {
			head += fmt.Sprintf(", as a copy of version %q", change.CopyOf)
		}
		switch {
		case change.CopyOf != "" && (change.Action == Create || slices.ContainsFunc(r.Changes[:i], change.repeats)):
			line("%s", head)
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

// repeats reports whether both changes do the same to the same fields.
func (c Change) repeats(other Change) bool {
	return slices.EqualFunc(c.Fields, other.Fields, func(a, b Field) bool {
		return a.Path == b.Path && bytes.Equal(a.Before, b.Before) && bytes.Equal(a.After, b.After)
	})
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
	if short := fmt.Sprintf("%.*s", maxValue, value); short != value {
		return short + "…"
	}
	return value
}
