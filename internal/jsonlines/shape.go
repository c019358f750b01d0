package jsonlines

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
)

// ErrOtherFormat marks a file of which no line is worth reading.
var ErrOtherFormat = errors.New("not JSON Lines")

const unpackArray = "put one entry on each line, as with: jq -c '.[]' FILE"

var errArrayLine = errors.New("a JSON array, not a JSON object; " + unpackArray)

var arrayOpening = regexp.MustCompile(`^\s*\[\s*[{"]`)

// isArray reports whether text opens an array of entries that is not cut off by
// the end of the line.
func isArray(text []byte) bool {
	return arrayOpening.Match(text) && (len(text) > bufferSize || !isUnfinished(text))
}

// isUnfinished reports whether text is good JSON as far as it goes, but stops short.
func isUnfinished(text []byte) bool {
	return errors.Is(decodeOne(text), io.ErrUnexpectedEOF)
}

func decodeOne(text []byte) error {
	return json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage))
}

// spansLines returns an error if the second line makes sense only as the
// sequel to an unfinished first.
func spansLines(first, second []byte) error {
	err := decodeOne(slices.Concat(first, []byte("\n"), second))
	switch {
	case len(second) == 0, json.Valid(second), err != nil && !errors.Is(err, io.ErrUnexpectedEOF):
		return nil
	case bytes.TrimSpace(first)[0] == '[':
		return fmt.Errorf("the file is a JSON array, %w; %s", ErrOtherFormat, unpackArray)
	default:
		return fmt.Errorf("the entry goes on over several lines, so the file is pretty-printed JSON, %w; "+
			"put one entry on each line, as with: jq -c . FILE", ErrOtherFormat)
	}
}
