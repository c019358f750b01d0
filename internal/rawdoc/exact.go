package rawdoc

import (
	"fmt"
	"math"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// quietNaN is the NaN that MongoDB and Node write. Go has another.
const quietNaN = 0x7ff8 << 48

// unwrapExactly is unwrap, but a number gets the width that its wrapper names.
func (c *converter) unwrapExactly(start int, text []byte) bson.Type {
	name, value, others, _ := cut(c.out[start+4 : len(c.out)-1])
	if len(others) == 0 {
		switch string(name) {
		case "$numberInt":
			if n, err := strconv.ParseInt(Text(value), 10, 32); err == nil {
				c.out = bsoncore.AppendInt32(c.out[:start], int32(n))
				return bson.TypeInt32
			}
		case "$numberLong":
			if n, err := strconv.ParseInt(Text(value), 10, 64); err == nil {
				c.out = bsoncore.AppendInt64(c.out[:start], n)
				return bson.TypeInt64
			}
		case "$numberDouble":
			if n, ok := parseNumber(Text(value)); ok {
				if math.IsNaN(n) {
					n = math.Float64frombits(quietNaN)
				}
				c.out = bsoncore.AppendDouble(c.out[:start], n)
				return bson.TypeDouble
			}
		}
	}
	return c.unwrap(start, text)
}

// unwrapRare leaves to the driver the types that metadata seldom has. It is too slow for numbers and dates.
func (c *converter) unwrapRare(start int, text []byte) bson.Type {
	var doc bson.Raw
	if c.flaw != nil || bson.UnmarshalExtJSON(fmt.Appendf(nil, `{"v":%s}`, text), false, &doc) != nil {
		return bson.TypeEmbeddedDocument
	}
	value := Get(doc, "v")
	c.out = append(c.out[:start], value.Value...)
	return value.Type
}

// unwrapScoped builds code with a scope from what is already converted. The
// driver would read a scope again for each one that encloses it.
func (c *converter) unwrapScoped(start int, code bson.RawValue, others []byte) bson.Type {
	name, scope, others, _ := cut(others)
	if string(name) != "$scope" || len(others) > 0 || code.Type != bson.TypeString || scope.Type != bson.TypeEmbeddedDocument {
		return bson.TypeEmbeddedDocument
	}
	c.out = append(c.out[:start], bsoncore.AppendCodeWithScope(nil, Text(code), scope.Value)...)
	return bson.TypeCodeWithScope
}
