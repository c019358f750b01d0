package rawdoc

import (
	"fmt"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// unwrapExactly replaces the document at start with the value that its text
// spells in Extended JSON. One that spells none is kept as it was sent.
//
// The driver reads the rare types. It is too slow for numbers and dates.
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
				c.out = bsoncore.AppendDouble(c.out[:start], n)
				return bson.TypeDouble
			}
		case "$date":
			return c.unwrap(start)
		}
	}
	if string(name) == "$code" || len(others) == 0 && isRareType[string(name)] {
		var doc bson.Raw
		if c.flaw == nil && bson.UnmarshalExtJSON(fmt.Appendf(nil, `{"v":%s}`, text), false, &doc) == nil {
			value := Get(doc, "v")
			c.out = append(c.out[:start], value.Value...)
			return value.Type
		}
	}
	return bson.TypeEmbeddedDocument
}

var isRareType = map[string]bool{
	"$oid": true, "$binary": true, "$uuid": true, "$numberDecimal": true, "$timestamp": true, "$regularExpression": true,
	"$symbol": true, "$dbPointer": true, "$minKey": true, "$maxKey": true, "$undefined": true,
}
