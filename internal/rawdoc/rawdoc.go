// Package rawdoc reads, builds and compares BSON documents as bytes. Metadata
// is never decoded into Go values, which keeps unknown fields and their BSON
// types intact and costs almost no allocation.
package rawdoc

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Field is a named value. The zero Value means that the field is absent.
type Field struct {
	Name  string
	Value bson.RawValue
}

// Fields yields a document's or an array's fields in order. It stops at the
// first one that is malformed.
func Fields(doc []byte) iter.Seq2[[]byte, bson.RawValue] {
	return func(yield func([]byte, bson.RawValue) bool) {
		if len(doc) < 5 {
			return
		}
		for rest := doc[4 : len(doc)-1]; len(rest) > 0; {
			name, value, after, ok := cut(rest)
			if !ok || !yield(name, value) {
				return
			}
			rest = after
		}
	}
}

func cut(src []byte) (name []byte, value bson.RawValue, rest []byte, ok bool) {
	end := bytes.IndexByte(src, 0)
	if end < 1 {
		return nil, value, nil, false
	}
	kind, body := bson.Type(src[0]), src[end+1:]
	// Most of metadata is strings, which are worth a short cut.
	if kind == bson.TypeString && len(body) > 4 {
		if size := 4 + int(binary.LittleEndian.Uint32(body)); size > 4 && size <= len(body) {
			return src[1:end], bson.RawValue{Type: kind, Value: body[:size]}, body[size:], true
		}
	}
	read, rest, ok := bsoncore.ReadValue(body, bsoncore.Type(kind))
	return src[1:end], bson.RawValue{Type: kind, Value: read.Data}, rest, ok
}

// Get returns a field of doc, or the zero value.
func Get(doc []byte, name string) bson.RawValue {
	for field, value := range Fields(doc) {
		if string(field) == name {
			return value
		}
	}
	return bson.RawValue{}
}

// Member returns a field of v, or the zero value if v is not a document.
func Member(v bson.RawValue, name string) bson.RawValue {
	if v.Type != bson.TypeEmbeddedDocument {
		return bson.RawValue{}
	}
	return Get(v.Value, name)
}

// Items returns the elements of v, or none if it is not an array.
func Items(v bson.RawValue) []bson.RawValue {
	if v.Type != bson.TypeArray {
		return nil
	}
	var items []bson.RawValue
	for _, item := range Fields(v.Value) {
		items = append(items, item)
	}
	return items
}

// Missing reports whether v is absent or null.
func Missing(v bson.RawValue) bool {
	return v.Type == 0 || v.Type == bson.TypeNull || v.Type == bson.TypeUndefined
}

// Text returns v if it is a string, and "" otherwise.
func Text(v bson.RawValue) string {
	text, _ := v.StringValueOK()
	return text
}

// Number returns v if it is a number of any width.
func Number(v bson.RawValue) (float64, bool) {
	switch v.Type {
	case bson.TypeInt32:
		return float64(v.Int32()), true
	case bson.TypeInt64:
		return float64(v.Int64()), true
	case bson.TypeDouble:
		return v.Double(), true
	default:
		return 0, false
	}
}

// IsSet reports whether v is true or non-empty.
func IsSet(v bson.RawValue) bool {
	switch v.Type {
	case bson.TypeBoolean:
		return v.Boolean()
	case bson.TypeString, bson.TypeEmbeddedDocument, bson.TypeArray:
		return len(v.Value) > 5 // each of the three is five bytes when empty
	default:
		n, isNumber := Number(v)
		return !Missing(v) && (!isNumber || n != 0)
	}
}

// Null is the BSON null.
var Null = bson.RawValue{Type: bson.TypeNull}

// String makes a string value.
func String(s string) bson.RawValue {
	return bson.RawValue{Type: bson.TypeString, Value: bsoncore.AppendString(make([]byte, 0, len(s)+5), s)}
}

// Bool makes a boolean value.
func Bool(b bool) bson.RawValue {
	return bson.RawValue{Type: bson.TypeBoolean, Value: bsoncore.AppendBoolean(nil, b)}
}

// Int makes an int32 value.
func Int(n int32) bson.RawValue {
	return bson.RawValue{Type: bson.TypeInt32, Value: bsoncore.AppendInt32(nil, n)}
}

// Document makes a document of the fields that are not absent.
func Document(fields ...Field) bson.RawValue {
	doc := Open(Size(fields))
	for _, field := range fields {
		doc = Append(doc, field.Name, field.Value)
	}
	return bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: Close(doc)}
}

// Array makes an array.
func Array(items ...bson.RawValue) bson.RawValue {
	size := 0
	for _, item := range items {
		size += len(item.Value) + 4
	}
	doc := Open(size)
	for i, item := range items {
		doc = Append(doc, strconv.Itoa(i), item)
	}
	return bson.RawValue{Type: bson.TypeArray, Value: Close(doc)}
}

// Size is the number of bytes that the fields take in a document.
func Size(fields []Field) int {
	size := 0
	for _, field := range fields {
		size += len(field.Name) + len(field.Value.Value) + 2
	}
	return size
}

// Open starts a document with room for size bytes of fields. Append adds them
// and Close ends it.
func Open(size int) []byte { return make([]byte, 4, size+5) }

// Append adds a field to an open document, unless value is absent.
func Append[Name string | []byte](doc []byte, name Name, value bson.RawValue) []byte {
	if value.Type == 0 {
		return doc
	}
	doc = append(doc, byte(value.Type))
	doc = append(doc, name...)
	doc = append(doc, 0)
	return append(doc, value.Value...)
}

// Close ends a document that Open started.
func Close(doc []byte) []byte { return CloseAt(doc, 0) }

// CloseAt ends a document or an array whose length belongs at start.
func CloseAt(buf []byte, start int) []byte {
	buf = append(buf, 0)
	binary.LittleEndian.PutUint32(buf[start:], uint32(len(buf)-start))
	return buf
}

// appendNumber stores n as Node's MongoDB driver does: an int32 where a whole
// number fits, and a double otherwise.
func appendNumber(buf []byte, n float64) ([]byte, bson.Type) {
	if n == math.Trunc(n) && n >= math.MinInt32 && n <= math.MaxInt32 {
		return bsoncore.AppendInt32(buf, int32(n)), bson.TypeInt32
	}
	return bsoncore.AppendDouble(buf, n), bson.TypeDouble
}

// LastWins returns doc with one field of each name, which has the first one's
// place and the last one's value.
func LastWins(doc []byte) []byte {
	var fields []Field
	places := map[string]int{}
	for name, value := range Fields(doc) {
		if place, seen := places[string(name)]; seen {
			fields[place].Value = value
			continue
		}
		places[string(name)] = len(fields)
		fields = append(fields, Field{string(name), value})
	}
	return Document(fields...).Value
}

// With returns a copy of doc in which a field has another value, or is added at the end.
func With(doc []byte, name string, value bson.RawValue) []byte {
	edited := Open(len(doc) + len(value.Value))
	for field, old := range Fields(doc) {
		edited = Append(edited, field, old)
	}
	return LastWins(Close(Append(edited, name, value)))
}
