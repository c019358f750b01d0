package object

import (
	"encoding/hex"
	"fmt"
	"math/big"
	"strings"
)

// The base 62 spelling has three groups: two of ten digits each, then the rest.
const (
	base          = 62 // math/big's alphabet, 0-9a-zA-Z, is the one needed
	spellingWidth = 32
	groupDigits   = 10
	groupWidth    = 6
	restWidth     = spellingWidth - 2*groupWidth

	shortID = 27
	longID  = 35
	// formatMark ends the ids that carry an instance id.
	formatMark = "?1"
)

// EncodeVersionID returns the spelling of a version id that S3 clients see.
func EncodeVersionID(id string) (string, error) {
	if len(id) != shortID && (len(id) < shortID+len(formatMark) || !strings.HasSuffix(id, formatMark)) {
		return hex.EncodeToString([]byte(id)), nil
	}
	if strings.Trim(id[:2*groupDigits], "0123456789") != "" {
		return "", fmt.Errorf("%.100q should start with %d digits", id, 2*groupDigits)
	}
	var n big.Int
	spelling := make([]byte, 0, spellingWidth)
	for _, digits := range [...]string{id[:groupDigits], id[groupDigits : 2*groupDigits]} {
		n.SetString(digits, 10)
		spelling = appendGroup(spelling, &n, groupWidth)
	}
	return string(appendGroup(spelling, n.SetBytes([]byte(id[2*groupDigits:])), restWidth)), nil
}

// appendGroup appends n, zero-padded or cut to its last width characters.
func appendGroup(spelling []byte, n *big.Int, width int) []byte {
	text := n.Text(base)
	for range width - len(text) {
		spelling = append(spelling, '0')
	}
	return append(spelling, text[max(0, len(text)-width):]...)
}

// DecodeVersionID reads a public spelling. It is false if that names no version.
func DecodeVersionID(spelling string) (string, bool) {
	if len(spelling) > spellingWidth {
		id, err := hex.DecodeString(spelling)
		if err != nil {
			return "", false
		}
		return string(id), true
	}
	if len(spelling) < spellingWidth || strings.ContainsAny(spelling, "+-") {
		return "", false
	}
	var groups [3]big.Int
	for i, text := range [...]string{spelling[:groupWidth], spelling[groupWidth : 2*groupWidth], spelling[2*groupWidth:]} {
		if _, ok := groups[i].SetString(text, base); !ok {
			return "", false
		}
	}
	id := fmt.Sprintf("%0*d%0*d%s", groupDigits, &groups[0], groupDigits, &groups[1], groups[2].Bytes())
	if len(id) != shortID && len(id) != longID {
		return "", false
	}
	return id, true
}
