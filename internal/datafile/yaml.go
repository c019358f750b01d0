package datafile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

const (
	// Aliases can refer to themselves, or multiply a small file beyond any memory.
	maxDepth = 1000
	maxNodes = 1_000_000

	quoteAdvice = "put the value in quotes"
	// Text pasted from a web page often has these, and YAML takes them for letters.
	noBreakSpace  = "\u00A0"
	noBreakAdvice = "it has a no-break space; retype it as a plain space"
)

func parseYAML(text []byte) (*Node, error) {
	documents, err := yamlDocuments(text)
	if err != nil {
		return nil, explainYAML(text, err)
	}
	root := &Node{Kind: Null, Line: 1}
	for _, document := range documents {
		switch node, err := FromYAML(document.Content[0]); {
		case err != nil:
			return nil, err
		case node.Kind == Null:
		case root.Kind != Null:
			return nil, fmt.Errorf("line %d: a second YAML document starts here, and only one is allowed", document.Line)
		default:
			root = node
		}
	}
	return root, nil
}

func yamlDocuments(text []byte) (documents []yaml.Node, _ error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

// FromYAML returns the value that a node of YAML's syntax tree stands for.
func FromYAML(node *yaml.Node) (*Node, error) { return new(yamlReader).value(node, 0) }

type yamlReader struct{ nodes int }

func (r *yamlReader) value(from *yaml.Node, depth int) (*Node, error) {
	if r.nodes++; r.nodes > maxNodes || depth > maxDepth {
		return nil, fmt.Errorf("line %d: an alias refers to itself, or the document expands too far", from.Line)
	}
	switch from.Kind {
	case yaml.AliasNode:
		return r.value(from.Alias, depth+1)
	case yaml.MappingNode:
		return r.mapping(from, depth)
	case yaml.SequenceNode:
		list := &Node{Kind: List, Line: from.Line}
		for _, child := range from.Content {
			item, err := r.value(child, depth+1)
			if err != nil {
				return nil, err
			}
			list.Items = append(list.Items, item)
		}
		return list, nil
	default:
		return scalar(from)
	}
}

func (r *yamlReader) mapping(from *yaml.Node, depth int) (*Node, error) {
	node := &Node{Kind: Map, Line: from.Line}
	lines := map[string]int{}
	for i := 0; i < len(from.Content); i += 2 {
		key := from.Content[i]
		value, err := r.value(from.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, fmt.Errorf("line %d: a key must be text; is this a template that was not filled in?", key.Line)
		case key.ShortTag() == "!!merge":
			if !merge(node, value) {
				return nil, fmt.Errorf("line %d: << needs a map or a list of maps", key.Line)
			}
		case strings.HasPrefix(key.Value, noBreakSpace) && key.Style == 0:
			return nil, fmt.Errorf("line %d: %s", key.Line, noBreakAdvice)
		case lines[key.Value] != 0:
			return nil, fmt.Errorf("line %d: the key was already given on line %d", key.Line, lines[key.Value])
		default:
			lines[key.Value] = key.Line
			node.Set(key.Value, value)
		}
	}
	return node, nil
}

// merge adds the keys that the map lacks, so its own and earlier ones win.
func merge(into, value *Node) bool {
	sources := []*Node{value}
	if value.Kind == List {
		sources = value.Items
	}
	for _, source := range sources {
		if source.Kind != Map {
			return false
		}
		for _, field := range source.Fields {
			if into.index(field.Key) < 0 {
				into.Fields = append(into.Fields, field)
			}
		}
	}
	return true
}

var (
	jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
	// leadingZero matches what YAML 1.1 reads as octal and YAML 1.2 as decimal. It stays text.
	leadingZero = regexp.MustCompile(`^[-+]?0[0-9_]`)
)

func scalar(from *yaml.Node) (*Node, error) {
	if from.Style == 0 && strings.Contains(from.Value, ":"+noBreakSpace) {
		return nil, fmt.Errorf("line %d: %s", from.Line, noBreakAdvice)
	}
	node := &Node{Kind: String, Line: from.Line, Text: from.Value}
	switch from.ShortTag() {
	case "!!str", "!!timestamp", "!!binary", "!!merge":
	case "!!null":
		node.Kind, node.Text = Null, ""
	case "!!bool":
		node.Kind, node.asJSON = Bool, strconv.FormatBool(strings.EqualFold(from.Value, "true"))
	case "!!int", "!!float":
		var number any
		if jsonNumber.MatchString(from.Value) {
			node.Kind = Number
		} else if !leadingZero.MatchString(from.Value) && from.Decode(&number) == nil {
			// Infinity and NaN have no JSON form, and stay text.
			if spelling, err := json.Marshal(number); err == nil {
				node.Kind, node.asJSON = Number, string(spelling)
			}
		}
	default:
		return nil, fmt.Errorf("line %d: YAML takes a leading ! for a tag; %s", from.Line, quoteAdvice)
	}
	return node, nil
}

var yamlErrorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// explainYAML finds the first line at which the text, cut there, has this fault.
// The parser itself gives no line, or the start of the enclosing block.
func explainYAML(text []byte, fault error) error {
	lines := bytes.SplitAfter(text, []byte("\n"))
	faulty := sort.Search(len(lines)-1, func(i int) bool {
		_, err := yamlDocuments(bytes.Join(lines[:i+1], nil))
		return err != nil && err.Error() == fault.Error()
	})
	cause := yamlErrorPrefix.ReplaceAllString(fault.Error(), "")
	switch line := string(lines[faulty]); {
	case strings.HasPrefix(cause, "unknown anchor"): // The only message that quotes the file.
		cause = "a leading * refers to an anchor, and there is none of that name; define it above, or " + quoteAdvice
	case strings.HasPrefix(line, "```"):
		cause = "remove this Markdown fence"
	case strings.Contains(line, noBreakSpace):
		cause = noBreakAdvice
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		cause = "it is indented with a tab; use spaces"
	default:
		cause += "; check the indentation, or put the value in single quotes"
	}
	return fmt.Errorf("line %d: not valid YAML: %s", faulty+1, cause)
}
