// Package datafile reads JSON and YAML as people save them: with a byte order
// mark, in UTF-16, with any line ending. Its errors give the line and the cause
// and never quote a value, since the files hold secrets.
package datafile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// Read parses the file at path. Its errors leave naming the path to the caller.
func Read(path string) (*Node, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	extension := strings.ToLower(filepath.Ext(path))
	return parse(data, extension == ".yaml" || extension == ".yml")
}

// Parse reads one JSON or YAML document. One with no content is a Null node.
func Parse(data []byte) (*Node, error) { return parse(data, false) }

// ToJSON converts one JSON or YAML document to compact JSON, keeping the order
// of keys and the spelling of numbers.
func ToJSON(data []byte) ([]byte, error) {
	root, err := Parse(data)
	if err != nil {
		return nil, err
	}
	return root.JSON(), nil
}

// jsonOpening matches text that was meant as JSON. YAML would accept many of
// its slips, and read them as something else.
var jsonOpening = regexp.MustCompile(`^\s*(/[/*]|(\[\s*)?\{\s*["/}“]|\[\s*")`)

func parse(data []byte, namedYAML bool) (*Node, error) {
	text, err := toUTF8(data)
	if err != nil {
		return nil, err
	}
	if json.Valid(text) || (!namedYAML && jsonOpening.Match(text)) {
		return parseJSON(text)
	}
	return parseYAML(text)
}

// toUTF8 returns the text without a byte order mark, its lines ending in \n.
func toUTF8(data []byte) ([]byte, error) {
	if order, ok := utf16Order(data); ok {
		decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data)
		if err != nil {
			return nil, fmt.Errorf("decode UTF-16: %w", err)
		}
		data = decoded
	}
	data = bytes.TrimLeft(data, "\uFEFF")
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))

	line := 0
	for text := range bytes.Lines(data) {
		line++
		if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
			return nil, fmt.Errorf("line %d: the text is not UTF-8 or UTF-16; save the file as UTF-8", line)
		}
	}
	return data, nil
}

// utf16Order recognizes UTF-16 by its mark, or by an ASCII first character.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
		return unicode.LittleEndian, false
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	default:
		return unicode.LittleEndian, data[0] == 0xFF && data[1] == 0xFE || data[0] != 0 && data[1] == 0
	}
}
