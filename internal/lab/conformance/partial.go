package conformance

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
)

// compared returns the part of a stored document that is held against want.
func (c *Case) compared(got, want bson.Raw) bson.Raw {
	if !c.Partial {
		return got
	}
	var fields []rawdoc.Field
	for name, value := range rawdoc.Fields(got) {
		if string(name) == "value" && value.Type == bson.TypeEmbeddedDocument {
			value = statedFields(value, want.Lookup("value"))
		}
		fields = append(fields, rawdoc.Field{Name: string(name), Value: value})
	}
	return rawdoc.Document(fields...).Value
}

// statedFields keeps the fields of got that want has, with null for one that is absent.
func statedFields(got, want bson.RawValue) bson.RawValue {
	var fields []rawdoc.Field
	for name, wanted := range rawdoc.Fields(want.Value) {
		value := rawdoc.Member(got, string(name))
		if rawdoc.Missing(value) {
			value = bson.RawValue{Type: bson.TypeNull}
		}
		fields = append(fields, rawdoc.Field{Name: string(name), Value: stated(value, wanted)})
	}
	return rawdoc.Document(fields...)
}

// stated cuts got down to the shape of want. An empty map stays exact: whoever
// writes "tags: {}" means that there are none.
func stated(got, want bson.RawValue) bson.RawValue {
	switch {
	case got.Type != want.Type:
	case got.Type == bson.TypeEmbeddedDocument && !rawdoc.Equal(want, rawdoc.Document()):
		return statedFields(got, want)
	case got.Type == bson.TypeArray:
		items, wanted := rawdoc.Items(got), rawdoc.Items(want)
		for i := range min(len(items), len(wanted)) {
			items[i] = stated(items[i], wanted[i])
		}
		return rawdoc.Array(items...)
	}
	return got
}
