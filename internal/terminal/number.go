package terminal

import "strconv"

type integer interface {
	~int | ~int32 | ~int64
}

// Count writes n with thousands separators: "1,234,567".
func Count[N integer](n N) string {
	text := strconv.FormatInt(int64(n), 10)
	firstDigit := 0
	if n < 0 {
		firstDigit = 1
	}
	for i := len(text) - 3; i > firstDigit; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Plural writes n and the noun that agrees with it: "1 entry", "2,000 entries".
func Plural[N integer](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return Count(n) + " " + many
}
