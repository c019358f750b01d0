package verify

import (
	"bytes"
	"encoding/binary"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// element is one field as BSON spells it: its type, its name and its value.
// Whole elements compare in one step, several times as quickly as rawdoc.ChangedFields.
type element struct {
	bytes []byte
	// nameEnd is the place of the NUL after the name.
	nameEnd int
}

func (e element) name() []byte { return e.bytes[1:e.nameEnd] }

func (e element) value() bson.RawValue {
	return bson.RawValue{Type: bson.Type(e.bytes[0]), Value: e.bytes[e.nameEnd+1:]}
}

// elementsOf strips a document's length and its final NUL.
func elementsOf(doc []byte) []byte { return doc[4 : len(doc)-1] }

// cut splits off the first element. src must be well formed, as all that MongoDB stores is.
func cut(src []byte) (_ element, rest []byte) {
	nameEnd := bytes.IndexByte(src, 0)
	end := nameEnd + 1
	switch kind := bson.Type(src[0]); kind {
	case bson.TypeString:
		end += 4 + int(binary.LittleEndian.Uint32(src[end:]))
	case bson.TypeEmbeddedDocument, bson.TypeArray:
		end += int(binary.LittleEndian.Uint32(src[end:]))
	default:
		value, _, _ := bsoncore.ReadValue(src[end:], bsoncore.Type(kind))
		end += len(value.Data)
	}
	return element{src[:end], nameEnd}, src[end:]
}

// unmatched appends to left and right the elements of a and b that a walk in
// step does not find in the other. A field that has moved may be in both lists.
func unmatched(a, b []byte, left, right []element) (_, _ []element) {
	a, b = elementsOf(a), elementsOf(b)
	for len(a) > 0 && len(b) > 0 {
		x, afterX := cut(a)
		if bytes.HasPrefix(b, x.bytes) {
			a, b = afterX, b[len(x.bytes):]
			continue
		}
		switch y, afterY := cut(b); {
		case bytes.HasPrefix(afterX, y.bytes[:y.nameEnd+1]):
			left, a = append(left, x), afterX
		case bytes.HasPrefix(afterY, x.bytes[:x.nameEnd+1]):
			right, b = append(right, y), afterY
		default:
			left, right, a, b = append(left, x), append(right, y), afterX, afterY
		}
	}
	return appendAll(left, a), appendAll(right, b)
}

func appendAll(list []element, src []byte) []element {
	for len(src) > 0 {
		var e element
		e, src = cut(src)
		list = append(list, e)
	}
	return list
}
