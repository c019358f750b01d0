// Package terminal prints for people. Object keys, bucket names and the errors
// that quote them come from S3 clients, so none may reach a terminal unescaped.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Text returns s with Go's escapes in place of hidden runes and invalid UTF-8.
// Backslashes are doubled, so different strings never give the same text; for
// that reason, pass a string through Text only once.
func Text(s string) string {
	var out strings.Builder
	out.Grow(len(s))
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == '\\':
			out.WriteString(`\\`)
		case r == '\n':
			out.WriteString(`\n`)
		case r == '\r':
			out.WriteString(`\r`)
		case r == '\t':
			out.WriteString(`\t`)
		case size == 1 && (r == utf8.RuneError || Hidden(r)):
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case !Hidden(r):
			out.WriteRune(r)
		case r <= 0xffff:
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			fmt.Fprintf(&out, `\U%08x`, r)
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
