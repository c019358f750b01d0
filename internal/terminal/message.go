package terminal

import (
	"fmt"
	"strings"
	"unicode/utf16"
)

// Message escapes the hidden runes of a sentence that may already hold quoted
// text. Unlike Text it leaves backslashes alone.
func Message(s string) string {
	return escapeHidden(strings.ToValidUTF8(s, "\uFFFD"), func(out *strings.Builder, r rune) { out.WriteString(Text(string(r))) })
}

// JSON escapes the hidden runes that a JSON encoder lets through, such as DEL.
// The result means the same. Line breaks are kept.
func JSON(s string) string {
	return escapeHidden(s, func(out *strings.Builder, r rune) {
		if r == '\n' {
			out.WriteRune(r)
			return
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(out, `\u%04x`, unit)
		}
	})
}

func escapeHidden(s string, escape func(*strings.Builder, rune)) string {
	if !strings.ContainsFunc(s, Hidden) {
		return s
	}
	var out strings.Builder
	for _, r := range s {
		if Hidden(r) {
			escape(&out, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
