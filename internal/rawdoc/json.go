package rawdoc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// MaxDepth is the deepest nesting accepted, counting the entry itself as 1. It
// keeps documents well inside what MongoDB and its change streams can carry.
const MaxDepth = 64

// metadataDepth is where an object's metadata sits, in an entry as in a stored
// document: {"value": {…}}.
const metadataDepth = 2

// errNotObject reports valid JSON that is not an object.
var errNotObject = errors.New("not a JSON object")

// FromJSON converts a JSON object to BSON in one pass. Whole numbers that fit
// become int32 and others doubles, Extended JSON values are
// unwrapped, and of two fields with one name the last wins.
//
// If the text can be followed but not stored faithfully (invalid UTF-8, a lone
// surrogate, NUL in a field name, nesting past MaxDepth), it returns the error
// and a document too, which serves only to tell what the text was about.
func FromJSON(text []byte) (bson.Raw, error) { return Dialect{}.FromJSON(text) }

// FromNestedJSON is FromJSON for JSON that came as a string in the named field
// of an entry. It gives what FromJSON gives for an object in that field.
func FromNestedJSON(text []byte, field string) (bson.Raw, error) {
	return Dialect{}.FromNestedJSON(text, field)
}

// Dialect says how Extended JSON is read. The zero value is that of FromJSON.
type Dialect struct {
	// Exact gives a wrapped number the BSON type that its wrapper names.
	Exact bool
}

// FromJSON is the function of that name, in this dialect.
func (d Dialect) FromJSON(text []byte) (bson.Raw, error) { return d.convert(text, nil) }

// FromNestedJSON is the function of that name, in this dialect.
func (d Dialect) FromNestedJSON(text []byte, field string) (bson.Raw, error) {
	return d.convert(text, []byte(field))
}

func (d Dialect) convert(text, field []byte) (bson.Raw, error) {
	// BSON spends a few more bytes on a field than JSON does.
	c := converter{Dialect: d, src: text, out: make([]byte, 0, len(text)+len(text)/6+16)}
	if field != nil {
		c.enter(field)
	}
	kind, err := c.value()
	if err == nil && c.peek() != endOfText {
		err = c.unexpected("the end")
	}
	switch {
	case err != nil:
		return nil, err
	case kind != bson.TypeEmbeddedDocument:
		return nil, c.at(errNotObject)
	}
	return c.out, c.flaw
}

type converter struct {
	Dialect
	src []byte
	pos int
	out []byte
	// path[:depth] names the fields that enclose the value being read.
	path  [MaxDepth][]byte
	depth int
	flaw  error
}

const endOfText = -1

// peek skips white space and returns the next byte.
func (c *converter) peek() int {
	for ; c.pos < len(c.src); c.pos++ {
		if b := c.src[c.pos]; b > ' ' || b != ' ' && b != '\n' && b != '\r' && b != '\t' {
			return int(b)
		}
	}
	return endOfText
}

func (c *converter) accept(b int) bool {
	if c.peek() != b {
		return false
	}
	c.pos++
	return true
}

func (c *converter) enter(name []byte) {
	c.path[c.depth] = name
	c.depth++
}

// at puts the path of the current field in front of err.
func (c *converter) at(err error) error {
	if c.depth == 0 {
		return err
	}
	path := strings.ToValidUTF8(string(bytes.Join(c.path[:c.depth], []byte("."))), "\uFFFD")
	return fmt.Errorf("%.200s: %w", path, err)
}

func (c *converter) noteFlaw(problem string) {
	if c.flaw == nil {
		c.flaw = c.at(errors.New(problem))
	}
}

func (c *converter) unexpected(wanted string) error {
	if c.pos >= len(c.src) {
		return c.at(fmt.Errorf("invalid JSON: it ends where %s should be", wanted))
	}
	return c.at(fmt.Errorf("invalid JSON: %q at byte %d, where %s should be", c.src[c.pos:c.pos+1], c.pos+1, wanted))
}

// value appends the next value and returns its type.
func (c *converter) value() (bson.Type, error) {
	switch b := c.peek(); {
	case b == '"':
		start := len(c.out)
		c.out = append(c.out, 0, 0, 0, 0)
		err := c.text()
		c.out = append(c.out, 0)
		binary.LittleEndian.PutUint32(c.out[start:], uint32(len(c.out)-start-4))
		return bson.TypeString, err
	case (b == '{' || b == '[') && c.depth == MaxDepth:
		c.noteFlaw(fmt.Sprintf("nesting is deeper than %d levels", MaxDepth))
		return bson.TypeNull, c.passOver()
	case b == '{':
		return c.object()
	case b == '[':
		return bson.TypeArray, c.array()
	case b == '-' || b >= '0' && b <= '9':
		return c.number()
	case c.word("true"):
		c.out = append(c.out, 1)
		return bson.TypeBoolean, nil
	case c.word("false"):
		c.out = append(c.out, 0)
		return bson.TypeBoolean, nil
	case c.word("null"):
		return bson.TypeNull, nil
	default:
		return 0, c.unexpected("a value")
	}
}

// passOver moves past an object or an array, however deep, and appends nothing.
func (c *converter) passOver() error {
	for open, end := 0, len(c.out); ; {
		switch c.peek() {
		case endOfText:
			return c.flaw
		case '"':
			if err := c.text(); err != nil {
				return err
			}
			c.out = c.out[:end]
			continue
		case '{', '[':
			open++
		case '}', ']':
			open--
		}
		c.pos++
		if open == 0 {
			return nil
		}
	}
}

func (c *converter) word(word string) bool {
	if end := c.pos + len(word); end <= len(c.src) && string(c.src[c.pos:end]) == word {
		c.pos = end
		return true
	}
	return false
}

// element reads the value of the field whose type byte is at head and whose
// name follows it.
func (c *converter) element(head int) error {
	c.enter(c.out[head+1:])
	c.out = append(c.out, 0)
	kind, err := c.value()
	c.out[head] = byte(kind)
	c.depth--
	return err
}

func (c *converter) array() error {
	start := len(c.out)
	c.pos++
	c.out = append(c.out, 0, 0, 0, 0)
	for i := int64(0); !c.accept(']'); i++ {
		if i > 0 && !c.accept(',') {
			return c.unexpected("a comma or ]")
		}
		head := len(c.out)
		c.out = strconv.AppendInt(append(c.out, 0), i, 10)
		if err := c.element(head); err != nil {
			return err
		}
	}
	c.out = CloseAt(c.out, start)
	return nil
}

func (c *converter) object() (bson.Type, error) {
	start, opening := len(c.out), c.pos
	c.pos++
	c.out = append(c.out, 0, 0, 0, 0)
	// A first name whose $ is escaped is a plain name.
	isWrapper := c.peek() == '"' && c.pos+1 < len(c.src) && c.src[c.pos+1] == '$' && c.mayBeWrapper()
	var names nameSet
	for !c.accept('}') {
		if names.count > 0 && !c.accept(',') {
			return 0, c.unexpected("a comma or }")
		}
		head := len(c.out)
		if err := c.name(); err != nil {
			return 0, err
		}
		names.add(c.out[head+1:])
		if err := c.element(head); err != nil {
			return 0, err
		}
	}
	c.out = CloseAt(c.out, start)
	if names.mayRepeat {
		c.out = append(c.out[:start], LastWins(c.out[start:])...)
	}
	switch {
	case !isWrapper:
		return bson.TypeEmbeddedDocument, nil
	case c.Exact:
		return c.unwrapExactly(start, c.src[opening:c.pos]), nil
	default:
		return c.unwrap(start, c.src[opening:c.pos]), nil
	}
}

// name appends a place for the type byte and the field's name, and reads the colon.
func (c *converter) name() error {
	if c.peek() != '"' {
		return c.unexpected("a field name")
	}
	c.out = append(c.out, 0)
	start := len(c.out)
	if err := c.text(); err != nil {
		return err
	}
	if name := c.out[start:]; bytes.IndexByte(name, 0) >= 0 {
		c.noteFlaw(fmt.Sprintf("NUL in the field name %.100q", name))
		copy(name, bytes.ReplaceAll(name, []byte{0}, []byte{'?'}))
	}
	if !c.accept(':') {
		return c.unexpected("a colon")
	}
	return nil
}

// mayBeWrapper is false where users choose the field names: a lone tag named
// "$date" is a tag.
func (c *converter) mayBeWrapper() bool {
	return c.depth > metadataDepth || c.depth == metadataDepth && string(c.path[c.depth-1]) != "tags"
}

// nameSet notices, without allocating, when an object may repeat a field name.
type nameSet struct {
	hashes    [96]uint32
	count     int
	mayRepeat bool
}

func (s *nameSet) add(name []byte) {
	if s.count >= len(s.hashes) {
		s.mayRepeat = true
	} else {
		hash := uint32(len(name))
		for _, b := range name {
			hash = hash*31 + uint32(b)
		}
		s.mayRepeat = s.mayRepeat || slices.Contains(s.hashes[:s.count], hash)
		s.hashes[s.count] = hash
	}
	s.count++
}
