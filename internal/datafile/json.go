package datafile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"unicode/utf8"
)

func parseJSON(text []byte) (*Node, error) {
	// Unlike the token reader, Unmarshal gives the offset of every fault.
	if err, found := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); found {
		return nil, explainJSON(text, err)
	}
	r := jsonReader{text: text, decoder: json.NewDecoder(bytes.NewReader(text)), line: 1}
	r.decoder.UseNumber()
	return r.value()
}

type jsonReader struct {
	text    []byte
	decoder *json.Decoder
	offset  int64
	line    int
}

func (r *jsonReader) value() (*Node, error) {
	start := r.decoder.InputOffset()
	token, err := r.decoder.Token()
	if err != nil {
		return nil, fmt.Errorf("line %d: read JSON: %w", r.line, err)
	}
	passed := r.text[start:r.decoder.InputOffset()]
	r.line += bytes.Count(r.text[r.offset:r.decoder.InputOffset()], []byte("\n"))
	r.offset = r.decoder.InputOffset()

	node := &Node{Kind: Null, Line: r.line}
	switch token := token.(type) {
	case bool:
		node.Kind, node.Text = Bool, strconv.FormatBool(token)
	case json.Number:
		node.Kind, node.Text = Number, token.String()
	case string:
		// The spelling is kept, since decoding loses a lone surrogate.
		node.Kind, node.Text, node.asJSON = String, token, string(passed[bytes.IndexByte(passed, '"'):])
	case json.Delim:
		node.Kind = List
		if token == '{' {
			node.Kind = Map
		}
		return node, r.members(node)
	}
	return node, nil
}

func (r *jsonReader) members(parent *Node) error {
	for r.decoder.More() {
		member, err := r.value()
		if err != nil {
			return err
		}
		if parent.Kind == List {
			parent.Items = append(parent.Items, member)
			continue
		}
		value, err := r.value()
		if err != nil {
			return err
		}
		if parent.Set(member.Text, value) {
			parent.Fields[parent.index(member.Text)].Repeated = true
		}
	}
	_, err := r.decoder.Token()
	return err
}

// quotedCharacter matches where the parser's message quotes the file.
var quotedCharacter = regexp.MustCompile(` '\\?.+?'( in literal .*)?`)

var trailingComma = regexp.MustCompile(`,\s*[}\]]$`)

// explainJSON gives the parser's error a line and a column.
func explainJSON(text []byte, err *json.SyntaxError) error {
	before := text[:max(err.Offset-1, 0)]
	line := bytes.Count(before, []byte("\n")) + 1
	column := utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1
	cause := quotedCharacter.ReplaceAllString(err.Error(), "") + " (JSON needs straight double quotes and plain spaces, and has no comments)"
	if trailingComma.Match(text[:err.Offset]) {
		cause = "remove the comma before this closing bracket"
	}
	return fmt.Errorf("line %d, column %d: not valid JSON: %s", line, column, cause)
}
