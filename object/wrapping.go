package object

import (
	"bytes"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
)

// maxWrappings bounds the work that one record can cause. A converter that
// wraps what a connector has encoded twice makes two.
const maxWrappings = 4

// decode converts a record's value to BSON, as rawdoc.FromJSON does, from inside
// whatever a producer has wrapped it in: Kafka Connect's envelope, or a JSON string.
//
// What is inside is converted afresh from its text, since the limit on depth and
// the reading of Extended JSON go by a field's place in the entry.
func decode(text []byte, dialect rawdoc.Dialect) (bson.Raw, error) {
	for range maxWrappings + 1 {
		doc, err := dialect.FromJSON(text)
		if doc == nil {
			inner, ok := unquote(text)
			if !ok {
				return nil, err
			}
			text = inner
			continue
		}
		payload, ok := payloadOf(doc)
		switch {
		case !ok:
			return doc, err
		case rawdoc.Missing(payload):
			return nil, noObject("the envelope's payload is null")
		}
		text = rawdoc.MemberText(text, "payload")
		if payload.Type != bson.TypeEmbeddedDocument {
			if text, ok = unquote(text); !ok {
				return nil, errors.New("payload: neither an object nor a string of JSON")
			}
		}
	}
	return nil, fmt.Errorf("the entry is wrapped or encoded more than %d times over", maxWrappings)
}

// unquote returns what a JSON string holds, if that may be an entry.
func unquote(text []byte) ([]byte, bool) {
	inner, ok := rawdoc.Unquote(text)
	start := bytes.TrimSpace(inner)
	return inner, ok && len(start) > 0 && (start[0] == '{' || start[0] == '"')
}

// payloadOf is false unless doc is an envelope: a schema, a payload and no other
// field. So an ordinary entry costs a look at its first field.
func payloadOf(doc bson.Raw) (payload bson.RawValue, ok bool) {
	hasSchema := false
	for name, value := range rawdoc.Fields(doc) {
		switch string(name) {
		case "schema":
			hasSchema = true
		case "payload":
			payload = value
		default:
			return payload, false
		}
	}
	return payload, hasSchema && payload.Type != 0
}
