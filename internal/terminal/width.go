package terminal

import (
	"unicode"

	"golang.org/x/text/width"
)

// columns is the room that s takes on a terminal.
func columns(s string) int {
	total := 0
	for _, r := range s {
		total += runeColumns(r)
	}
	return total
}

func runeColumns(r rune) int {
	if unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// cut returns the longest start of s that fits in limit columns.
func cut(s string, limit int) string {
	for i, r := range s {
		if limit -= runeColumns(r); limit < 0 {
			return s[:i]
		}
	}
	return s
}
