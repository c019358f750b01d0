package conformance

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"mongo-processor/internal/datafile"
	"mongo-processor/internal/terminal"
)

// editJSON replaces or adds want, in the file's own layout, and leaves every other byte.
func editJSON(text []byte, want *datafile.Node) ([]byte, error) {
	inside := text[bytes.IndexByte(text, '{')+1:]
	// lineBreak is the white space before the first key: a newline and one indent, or none.
	lineBreak := inside[:bytes.IndexByte(inside, '"')]
	var laidOut bytes.Buffer
	switch indent := string(lineBreak[bytes.LastIndexByte(lineBreak, '\n')+1:]); {
	case !bytes.ContainsRune(lineBreak, '\n'):
		laidOut.WriteString(visible(want))
	case bytes.Contains(text, []byte(`{"_id"`)):
		laidOut.WriteString(documentALine(want, indent))
	default:
		if err := json.Indent(&laidOut, []byte(visible(want)), indent, indent); err != nil {
			return nil, err
		}
	}
	value, found := laidOut.Bytes(), false
	text = replaceMember(text, "want", func([]byte) []byte {
		found = true
		return value
	})
	if found {
		return text, nil
	}
	end := len(bytes.TrimRight(text[:bytes.LastIndexByte(text, '}')], " \t\n"))
	return fmt.Appendf(nil, `%s,%s"want": %s%s`, text[:end], lineBreak, value, text[end:]), nil
}

// visible escapes the DEL that opens a key, among others.
func visible(node *datafile.Node) string { return terminal.JSON(string(node.JSON())) }

// documentALine lays want out as the built-in cases have it.
func documentALine(want *datafile.Node, indent string) string {
	var buckets []string
	for _, bucket := range want.Fields {
		var documents []string
		for _, document := range bucket.Value.Items {
			documents = append(documents, visible(document))
		}
		name := datafile.Node{Kind: datafile.String, Text: bucket.Key}
		buckets = append(buckets, fmt.Sprintf("%s: [%s]", name.JSON(), block(documents, indent+indent, indent)))
	}
	return "{" + block(buckets, indent, indent) + "}"
}

func block(members []string, margin, indent string) string {
	if len(members) == 0 {
		return ""
	}
	return "\n" + margin + indent + strings.Join(members, ",\n"+margin+indent) + "\n" + margin
}
