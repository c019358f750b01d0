package object

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
)

const (
	// MaxEntrySize is the largest record value that is applied. It leaves room
	// for a change event within MongoDB's 16 MiB.
	MaxEntrySize = 8 << 20
	// maxKeySize is four times S3's limit, to leave room for any version id.
	maxKeySize = 4 << 10
	// usersBucket lists each account's buckets; it holds no objects.
	usersBucket = "users..bucket"
)

// Entry is one record of the stream: a put or a delete of one object.
type Entry struct {
	Bucket string
	// Name is the object's name, and KeyVersion the version id that follows it
	// in the entry's key, if any.
	Name, KeyVersion string
	// Metadata is what a put sent, with its defaults. It is nil for a delete.
	Metadata *Metadata
	// RestoreHeader is the public spelling of the version that a copy restored
	// from cold storage stands for. It is empty for any other entry.
	RestoreHeader string
}

// IsDelete tells a delete from a put.
func (e *Entry) IsDelete() bool { return e.Metadata == nil }

// OwnVersionID is a put's own address: its version id, or "" for the master,
// which is where unversioned objects and null versions live.
func (e *Entry) OwnVersionID() string {
	if e.IsDelete() || e.Metadata.isNull {
		return ""
	}
	return e.Metadata.versionID
}

// ErrNoObject marks a valid record that describes no object, such as a canary
// or a bucket's own attributes.
var ErrNoObject = errors.New("it describes no object")

func noObject(why string) error { return fmt.Errorf("%w: %s", ErrNoObject, why) }

// BadEntryError reports a record that can never be applied as it stands.
type BadEntryError struct {
	// Address is as much as could be read of what the record is about.
	Address Address
	Err     error
}

func (e *BadEntryError) Error() string { return e.Err.Error() }
func (e *BadEntryError) Unwrap() error { return e.Err }

// ParseEntry reads a Kafka record's value; nil is a null value. Its error wraps
// ErrNoObject or is a *BadEntryError.
func ParseEntry(value []byte) (*Entry, error) {
	if value == nil {
		return nil, noObject("the record's value is null")
	}
	var p parser
	if len(value) > MaxEntrySize {
		p.fail(fmt.Errorf("the entry is %d bytes, over the limit of %d", len(value), MaxEntrySize))
	}
	doc, err := rawdoc.FromJSON(value)
	p.fail(err)
	if doc != nil {
		if why := p.read(doc); why != "" {
			return nil, noObject(why)
		}
	}
	if p.problem != nil {
		return nil, &BadEntryError{Address: p.address(), Err: p.problem}
	}
	return &p.entry, nil
}

// parser reads on past a problem, since a record that describes no object is
// skipped whatever else is wrong, and a parked one is filed under its address.
type parser struct {
	entry   Entry
	problem error
	// vague is set when the entry could be about any of the object's documents.
	vague bool
}

func (p *parser) fail(err error) {
	if p.problem == nil {
		p.problem = err
	}
}

// read fills in the entry, or returns why the record describes no object.
func (p *parser) read(doc bson.Raw) (notObject string) {
	var kind, bucket, key, value, overhead bson.RawValue
	for name, field := range rawdoc.Fields(doc) {
		switch string(name) {
		case "canary", "bootstrapId":
			if rawdoc.IsSet(field) {
				return string(name) + " is set"
			}
		case "type":
			kind = field
		case "bucket":
			bucket = field
		case "key":
			key = field
		case "value":
			value = field
		case "overheadFields":
			overhead = field
		}
	}
	if rawdoc.Text(bucket) == usersBucket {
		return "the bucket is " + usersBucket
	}
	p.readBucket(bucket)
	saysNull := p.readKey(key)
	switch {
	case rawdoc.Missing(kind) || rawdoc.Text(kind) == "put":
		return p.readPut(value, saysNull)
	case rawdoc.Text(kind) == "del":
		if !rawdoc.Missing(overhead) {
			p.readRestoreHeader(rawdoc.Get(p.nested("overheadFields", overhead), restoreHeader))
		}
	default:
		p.vague = p.vague || p.entry.KeyVersion == ""
		p.fail(wrongType("type", kind, `"put" or "del"`))
	}
	return ""
}

func (p *parser) text(field string, value bson.RawValue) (string, bool) {
	text, isText := value.StringValueOK()
	switch {
	case rawdoc.Missing(value):
		p.fail(fmt.Errorf("%s: missing", field))
	case !isText:
		p.fail(wrongType(field, value, "a string"))
	}
	return text, isText && utf8.ValidString(text)
}

func (p *parser) readBucket(value bson.RawValue) {
	name, ok := p.text("bucket", value)
	if !ok {
		return
	}
	if err := CheckBucketName(name); err != nil {
		p.fail(fmt.Errorf("bucket: %w", err))
	}
	if len(name) <= maxBucketName {
		p.entry.Bucket = name
	}
}

func (p *parser) readKey(value bson.RawValue) (saysNull bool) {
	key, ok := p.text("key", value)
	if !ok {
		return false
	}
	if len(key) > maxKeySize {
		p.fail(fmt.Errorf("key: %d bytes, over the limit of %d", len(key), maxKeySize))
		return false
	}
	name, version, hasVersion := strings.Cut(key, versionSeparator)
	p.entry.Name = name
	switch {
	case name == "":
		p.fail(errors.New("key: the object's name is empty"))
	case hasVersion && version == "":
		p.vague = true
		p.fail(errors.New("key: the version id after the NUL is empty"))
	case version == "null":
		return true
	}
	p.entry.KeyVersion = version
	return false
}

// nested returns a field that is an object or a string of JSON, or nil.
func (p *parser) nested(field string, value bson.RawValue) bson.Raw {
	switch value.Type {
	case bson.TypeEmbeddedDocument:
		return value.Value
	case bson.TypeString:
		doc, err := rawdoc.FromNestedJSON(value.Value[4:len(value.Value)-1], field)
		p.fail(err)
		return doc
	default:
		p.fail(wrongType(field, value, "an object or a string of JSON"))
		return nil
	}
}

func (p *parser) readPut(value bson.RawValue, saysNull bool) (notObject string) {
	if rawdoc.Missing(value) {
		p.fail(errors.New("value: missing; a put needs the object's metadata"))
	}
	e := &p.entry
	raw := p.nested("value", value)
	if raw == nil {
		p.vague = p.vague || e.KeyVersion == ""
		return ""
	}
	s := normalise(raw)
	if s.notObject != "" {
		return "value." + s.notObject + " is set"
	}
	e.Metadata = s.metadata
	p.readRestoreHeader(s.restoreHeader)
	p.fail(s.problem)
	switch versionID := e.Metadata.versionID; {
	case e.KeyVersion != "" && e.KeyVersion != versionID:
		p.fail(fmt.Errorf("key: its version is %.100q, but value.versionId is %.100q", e.KeyVersion, versionID))
	case saysNull && e.OwnVersionID() != "":
		p.fail(fmt.Errorf(`key: its version is "null", but value.versionId is %.100q and value.isNull is not set`, versionID))
	case len(versionID) > maxKeySize:
		p.vague = true
		p.fail(fmt.Errorf("value.versionId: %d bytes, over the limit of %d", len(versionID), maxKeySize))
	}
	return ""
}

func (p *parser) readRestoreHeader(value bson.RawValue) {
	if rawdoc.IsSet(value) {
		// One of another type is still a header: it names no version.
		p.entry.RestoreHeader = cmp.Or(rawdoc.Text(value), value.Type.String())
	}
}

func (p *parser) address() Address {
	if p.entry.Bucket == "" || p.entry.Name == "" {
		return Address{Bucket: p.entry.Bucket}
	}
	address := p.entry.Address()
	if p.vague {
		address.VersionIDs = nil
	}
	return address
}
