package datafile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

func parseJSON(text []byte) (*Node, error) {
	// Unlike the token reader, Unmarshal gives the offset of every fault.
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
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

// token also returns the text that it passed over, which ends with the token.
func (r *jsonReader) token() (json.Token, []byte, error) {
	token, err := r.decoder.Token()
	if err != nil {
		return nil, nil, fmt.Errorf("line %d: read JSON: %w", r.line, err)
	}
	passed := r.text[r.offset:r.decoder.InputOffset()]
	r.line += bytes.Count(passed, []byte("\n"))
	r.offset = r.decoder.InputOffset()
	return token, passed, nil
}

func (r *jsonReader) value() (*Node, error) {
	token, passed, err := r.token()
	if err != nil {
		return nil, err
	}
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
	_, _, err := r.token()
	return err
}

// explainJSON rewords the parser's error, which quotes the file and has no line.
func explainJSON(text []byte, err error) error {
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return fmt.Errorf("read JSON: %w", err)
	}
	before, rest := text[:max(syntax.Offset-1, 0)], text[max(syntax.Offset-1, 0):]
	line := bytes.Count(before, []byte("\n")) + 1
	column := utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1
	return fmt.Errorf("line %d, column %d: not valid JSON: %s", line, column, jsonCause(syntax.Error(), before, rest))
}

func jsonCause(message string, before, rest []byte) string {
	says := func(part string) bool { return strings.Contains(message, part) }
	next, _ := utf8.DecodeRune(rest)
	switch {
	case says("unexpected end"):
		return "it ends before every bracket and quote is closed"
	case says("max depth"):
		return "it is nested too deeply"
	case says("escape"):
		return `a backslash in text must be written \\`
	case says("in string literal"):
		return "a closing quote is missing, or the text holds a raw tab or line break"
	case next == '/' || next == '#':
		return "JSON has no comments; remove this one, or use YAML"
	case strings.ContainsRune("'‘’“”", next):
		return `text needs straight double quotes (")`
	case next == '\u00A0' || next == '\u200B' || next == '\uFEFF':
		return "there is a no-break space or an invisible character; retype it as a plain space"
	case (next == '}' || next == ']') && bytes.HasSuffix(bytes.TrimSpace(before), []byte(",")):
		return "remove the comma before this closing bracket"
	case says("after top-level value"):
		return "there is more after the closing bracket"
	case says("after object key:value pair"), says("after array element"):
		return "a comma or a closing bracket is missing before this"
	case says("after object key"):
		return "a colon is missing after the key"
	case says("object key string"):
		return "a key in double quotes should start here"
	default:
		return "a value should be here: text in double quotes, a number, true, false or null"
	}
}
