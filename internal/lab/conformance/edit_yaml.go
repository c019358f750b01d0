package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"mongo-processor/internal/datafile"
)

// afterContent matches the lines that may follow a value without being part of it.
var afterContent = regexp.MustCompile(`^(\s*(#.*)?|(---|\.\.\.)(\s.*)?)\n?$`)

// editYAML replaces or adds want. Only its lines are written again, from its
// syntax tree, so that what is still true in it keeps its comments and aliases.
func editYAML(text []byte, want *datafile.Node) ([]byte, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	root := document.Content[0]
	if root.Kind != yaml.MappingNode {
		return nil, errors.New("remove the empty YAML document at its start")
	}
	if root.Style == yaml.FlowStyle { // It has no lines of its own.
		setField(root, "want", want)
		mendAliases(root, map[*yaml.Node]bool{})
		return encodeYAML(&document, "")
	}

	lines := slices.Collect(bytes.Lines(text))
	at, end := keyIndex(root, "want"), len(lines)
	if at >= 0 && at+2 < len(root.Content) {
		end = root.Content[at+2].Line - 1
	}
	for afterContent.Match(lines[end-1]) {
		end--
	}
	// Parsed only that far, the tree has none of the comments that follow.
	head := append(bytes.TrimSuffix(bytes.Join(lines[:end], nil), []byte("\n")), '\n')
	if err := yaml.Unmarshal(head, &document); err != nil {
		return nil, err
	}
	root = document.Content[0]
	if at >= 0 {
		head = bytes.Join(lines[:root.Content[at].Line-1], nil)
		root.Content[at].HeadComment = ""
	}
	setField(root, "want", want)
	own := &yaml.Node{Kind: yaml.MappingNode, Content: root.Content[len(root.Content)-2:]}
	mendAliases(root, map[*yaml.Node]bool{})
	edited, err := encodeYAML(own, strings.Repeat(" ", root.Content[0].Column-1))
	return slices.Concat(head, edited, bytes.Join(lines[end:], nil)), err
}

func encodeYAML(node *yaml.Node, margin string) (text []byte, _ error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := encoder.Encode(node)
	for line := range bytes.Lines(out.Bytes()) {
		text = append(append(text, margin...), line...)
	}
	return text, err
}

func keyIndex(mapping *yaml.Node, key string) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func setField(mapping *yaml.Node, key string, value *datafile.Node) {
	if i := keyIndex(mapping, key); i >= 0 {
		patch(mapping.Content[i+1], value)
		return
	}
	mapping.Content = append(mapping.Content, newNode(&datafile.Node{Kind: datafile.String, Text: key}), newNode(value))
}

// patch makes the node stand for the value, changing as little as it can.
func patch(node *yaml.Node, value *datafile.Node) {
	switch {
	case same(meaning(node), value):
	case node.Kind == yaml.MappingNode && value.Kind == datafile.Map && len(node.Content) > 0:
		patchMap(node, value)
	case node.Kind == yaml.SequenceNode && value.Kind == datafile.List && len(node.Content) > 0:
		patchList(node, value)
	default:
		fresh := newNode(value)
		fresh.Anchor, fresh.HeadComment, fresh.FootComment = node.Anchor, node.HeadComment, node.FootComment
		if len(fresh.Content) == 0 {
			fresh.LineComment = node.LineComment
		} else { // The encoder drops the line comment of a block.
			fresh.Content[0].HeadComment = node.LineComment
		}
		*node = *fresh
	}
}

func patchMap(node *yaml.Node, value *datafile.Node) {
	isGone := func(key string) bool { return field(value, key) == nil }
	var kept []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		// A pair gives one key, or with <<, several.
		given := meaning(&yaml.Node{Kind: yaml.MappingNode, Content: pair})
		if !slices.ContainsFunc(given.Fields, func(f datafile.Field) bool { return isGone(f.Key) }) {
			kept = append(kept, pair...)
		}
	}
	node.Content = kept
	// Own keys go first and in order, since an alias must see its anchor's new value.
	for pair := range slices.Chunk(kept, 2) {
		if wanted := field(value, pair[0].Value); wanted != nil {
			patch(pair[1], wanted)
		}
	}
	has := meaning(node)
	for _, wanted := range value.Fields {
		if !same(field(has, wanted.Key), wanted.Value) {
			setField(node, wanted.Key, wanted.Value)
		}
	}
}

// patchList pairs documents by their _id, and other items by their place.
func patchList(node *yaml.Node, value *datafile.Node) {
	old := node.Content
	node.Content = nil
	for i, item := range value.Items {
		if id := item.Get("_id"); id != nil {
			i = slices.IndexFunc(old, func(n *yaml.Node) bool { return same(meaning(n).Get("_id"), id) })
		}
		target := new(yaml.Node)
		if i >= 0 && i < len(old) {
			target = old[i]
		}
		patch(target, item)
		node.Content = append(node.Content, target)
	}
}

// mendAliases puts an anchored value that was removed in the place of its first alias.
func mendAliases(node *yaml.Node, seen map[*yaml.Node]bool) {
	if node.Kind == yaml.AliasNode && !seen[node.Alias] {
		seen[node.Alias] = true
		*node = *node.Alias
	}
	seen[node] = true
	if node.Tag == "!!merge" { // The encoder would spell the tag out.
		node.Tag = ""
	}
	for _, child := range node.Content {
		mendAliases(child, seen)
	}
}

var plainText = regexp.MustCompile(`^[A-Za-z_][\w./-]*$`)

func newNode(value *datafile.Node) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch value.Kind {
	case datafile.Map:
		node.Kind = yaml.MappingNode
		for _, f := range value.Fields {
			setField(node, f.Key, f.Value)
		}
	case datafile.List:
		node.Kind = yaml.SequenceNode
		for _, item := range value.Items {
			node.Content = append(node.Content, newNode(item))
		}
	case datafile.String:
		node.Tag, node.Value = "!!str", value.Text
		if !plainText.MatchString(value.Text) {
			node.Style = yaml.DoubleQuotedStyle
		}
	default:
		node.Value = string(value.JSON())
	}
	return node
}

// meaning expands a node. The case was loaded from this tree, so only an empty node has none.
func meaning(node *yaml.Node) *datafile.Node {
	if node.IsZero() {
		return nil
	}
	value, _ := datafile.FromYAML(node)
	return value
}

// field is Get, but tells null from absent.
func field(node *datafile.Node, key string) *datafile.Node {
	if i := slices.IndexFunc(node.Fields, func(f datafile.Field) bool { return f.Key == key }); i >= 0 {
		return node.Fields[i].Value
	}
	return nil
}

func same(a, b *datafile.Node) bool {
	var x, y any
	return a != nil && b != nil && json.Unmarshal(a.JSON(), &x) == nil && json.Unmarshal(b.JSON(), &y) == nil && reflect.DeepEqual(x, y)
}
