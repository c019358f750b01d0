package terminal

import (
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

type integer interface {
	~int | ~int32 | ~int64
}

// Count writes n with thousands separators: "1,234,567".
func Count[N integer](n N) string { return message.NewPrinter(language.English).Sprint(int64(n)) }

// Plural writes n and the noun that agrees with it: "1 entry", "2,000 entries".
func Plural[N integer](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return Count(n) + " " + many
}
