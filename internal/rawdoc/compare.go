package rawdoc

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Equal reports whether two values mean the same: field order is free, and
// numbers compare by value whatever their width.
func Equal(a, b bson.RawValue) bool { return equal(a, b, false) }

// Identical is Equal with number types compared too.
func Identical(a, b bson.RawValue) bool { return equal(a, b, true) }

func equal(a, b bson.RawValue, types bool) bool {
	if a.Type == b.Type && bytes.Equal(a.Value, b.Value) {
		return true
	}
	if a.Type != b.Type {
		x, aIsNumber := Number(a)
		y, bIsNumber := Number(b)
		return !types && aIsNumber && bIsNumber && x == y
	}
	if a.Type != bson.TypeEmbeddedDocument && a.Type != bson.TypeArray {
		return false
	}
	same := true
	pair(a.Value, b.Value, func(_ []byte, x, y bson.RawValue) bool {
		same = equal(x, y, types)
		return same
	})
	return same
}

// pair visits each field name of either document with its value in both, until
// visit returns false. Documents mostly share their order, so it walks them in
// step and builds an index only from where they part.
func pair(a, b []byte, visit func(name []byte, a, b bson.RawValue) bool) {
	a, b = a[4:len(a)-1], b[4:len(b)-1]
	for len(a) > 0 && len(b) > 0 {
		aName, x, aRest, aOK := cut(a)
		bName, y, bRest, bOK := cut(b)
		if !aOK || !bOK || !bytes.Equal(aName, bName) {
			break
		}
		if !visit(aName, x, y) {
			return
		}
		a, b = aRest, bRest
	}
	left, right := sorted(a), sorted(b)
	for len(left) > 0 || len(right) > 0 {
		var x, y element
		switch {
		case len(right) == 0 || len(left) > 0 && bytes.Compare(left[0].name, right[0].name) < 0:
			x, left = left[0], left[1:]
		case len(left) == 0 || !bytes.Equal(left[0].name, right[0].name):
			y, right = right[0], right[1:]
			x.name = y.name
		default:
			x, y, left, right = left[0], right[0], left[1:], right[1:]
		}
		if !visit(x.name, x.value, y.value) {
			return
		}
	}
}

type element struct {
	name  []byte
	value bson.RawValue
}

func sorted(src []byte) []element {
	var elements []element
	for len(src) > 0 {
		name, value, rest, ok := cut(src)
		if !ok {
			break
		}
		elements, src = append(elements, element{name, value}), rest
	}
	slices.SortFunc(elements, func(a, b element) int { return bytes.Compare(a.name, b.name) })
	return elements
}

// ChangedFields names the top-level fields in which two documents are not Identical.
func ChangedFields(a, b []byte) []string {
	var names []string
	pair(a, b, func(name []byte, x, y bson.RawValue) bool {
		if !Identical(x, y) {
			names = append(names, string(name))
		}
		return true
	})
	return names
}

// Difference is one field in which two documents differ. A side that lacks
// the field has the zero value.
type Difference struct {
	// Path is dotted, such as "location.0.size".
	Path string
	A, B bson.RawValue
}

// Diff lists, by path, the innermost fields in which two documents are not Identical.
func Diff(a, b []byte) []Difference {
	differences := diff(nil, "", a, b)
	slices.SortStableFunc(differences, func(x, y Difference) int { return strings.Compare(x.Path, y.Path) })
	return differences
}

func diff(found []Difference, prefix string, a, b []byte) []Difference {
	pair(a, b, func(name []byte, x, y bson.RawValue) bool {
		switch {
		case Identical(x, y):
		case x.Type == y.Type && (x.Type == bson.TypeEmbeddedDocument || x.Type == bson.TypeArray):
			found = diff(found, prefix+string(name)+".", x.Value, y.Value)
		default:
			found = append(found, Difference{prefix + string(name), x, y})
		}
		return true
	})
	return found
}

// Sides returns both values for a person to read, with their BSON types where
// nothing else tells them apart.
func (d Difference) Sides() (a, b string) {
	a, b = Format(d.A), Format(d.B)
	if Equal(d.A, d.B) {
		return fmt.Sprintf("%s (%s)", a, d.A.Type), fmt.Sprintf("%s (%s)", b, d.B.Type)
	}
	return a, b
}

// Format returns v as relaxed Extended JSON, or "(absent)".
func Format(v bson.RawValue) string {
	if v.Type == 0 {
		return "(absent)"
	}
	text, err := bson.MarshalExtJSON(bson.Raw(Document(Field{"v", v}).Value), false, false)
	if err != nil {
		return v.String()
	}
	return string(text[len(`{"v":`) : len(text)-1])
}
