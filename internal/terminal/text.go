// Package terminal prints for people. Object keys, bucket names and the errors
// that quote them come from S3 clients, so none may reach a terminal unescaped.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"
)

// Text returns s with Go's escapes in place of hidden runes and invalid UTF-8.
// Backslashes are doubled, so different strings never give the same text; for
// that reason, pass a string through Text only once.
func Text(s string) string { return Message(strings.ReplaceAll(s, `\`, `\\`)) }

// Message escapes the hidden runes of a sentence that may already hold quoted
// text. Unlike Text it leaves backslashes alone.
func Message(s string) string {
	return escapeHidden(s, func(hidden string) string { return strings.Trim(strconv.QuoteToASCII(hidden), `"`) })
}

// JSON escapes the hidden runes that a JSON encoder lets through, such as DEL.
// The result means the same. Line breaks are kept.
func JSON(s string) string {
	return escapeHidden(s, func(hidden string) (escaped string) {
		if hidden == "\n" {
			return hidden
		}
		for _, unit := range utf16.Encode([]rune(hidden)) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

// escapeHidden replaces each hidden rune, and each byte that is not UTF-8.
func escapeHidden(s string, escape func(hidden string) string) string {
	var out strings.Builder
	out.Grow(len(s))
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if Hidden(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(escape(s[:size]))
		} else {
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}

// Hidden reports whether a terminal would obey r, or show nothing for it:
// controls, line separators, and format runes such as the bidirectional ones.
func Hidden(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r)
	}
	// The two joiners are ordinary spelling in Persian, Indic scripts and emoji.
	if r == '\u200c' || r == '\u200d' {
		return false
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
}

// IsTerminal reports whether w is a file that is attached to a terminal.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
