package datafile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Kind is the JSON type of a Node. It reads well after "not".
type Kind string

// The kinds of Node.
const (
	Null   Kind = "null"
	Bool   Kind = "a boolean"
	Number Kind = "a number"
	String Kind = "text"
	List   Kind = "a list"
	Map    Kind = "a map"
)

// Node is one value of a document, with YAML's aliases and merge keys expanded.
type Node struct {
	Kind Kind
	Line int
	// Text is a scalar as it was written, so that a password of digits is intact.
	Text   string
	Items  []*Node
	Fields []Field

	// asJSON is the JSON spelling of a scalar, where Text does not give it.
	asJSON string
}

// Field is one entry of a map.
type Field struct {
	Key   string
	Value *Node
	// Repeated says that JSON gave the key more than once. The last value
	// counts, as it does in Node.js.
	Repeated bool
}

// IsScalar reports whether Text holds the node's value.
func (n *Node) IsScalar() bool { return n.Kind == Bool || n.Kind == Number || n.Kind == String }

// Boolean reads true or false, yes or no, on or off, 1 or 0, quoted or not.
func (n *Node) Boolean() (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(n.Text)) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

// Get returns a map's value for a key, or nil if that is missing or null.
func (n *Node) Get(key string) *Node {
	if i := n.index(key); i >= 0 && n.Fields[i].Value.Kind != Null {
		return n.Fields[i].Value
	}
	return nil
}

// Set gives a map's key a value, and reports whether it already had one.
func (n *Node) Set(key string, value *Node) (replaced bool) {
	if i := n.index(key); i >= 0 {
		n.Fields[i].Value = value
		return true
	}
	n.Fields = append(n.Fields, Field{Key: key, Value: value})
	return false
}

// Delete removes a map's key.
func (n *Node) Delete(key string) {
	n.Fields = slices.DeleteFunc(n.Fields, func(f Field) bool { return f.Key == key })
}

func (n *Node) index(key string) int {
	return slices.IndexFunc(n.Fields, func(f Field) bool { return f.Key == key })
}

// JSON returns the node as compact JSON.
func (n *Node) JSON() []byte {
	var members [][]byte
	for _, item := range n.Items {
		members = append(members, item.JSON())
	}
	for _, field := range n.Fields {
		members = append(members, fmt.Appendf(nil, "%s:%s", quote(field.Key), field.Value.JSON()))
	}
	switch {
	case n.Kind == List:
		return fmt.Appendf(nil, "[%s]", bytes.Join(members, []byte(",")))
	case n.Kind == Map:
		return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(",")))
	case n.Kind == String && n.asJSON == "":
		return quote(n.Text)
	default:
		return []byte(cmp.Or(n.asJSON, n.Text, "null"))
	}
}

func quote(text string) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string always encodes, and a buffer never fails.
	return bytes.TrimSpace(out.Bytes())
}
