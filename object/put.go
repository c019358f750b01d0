package object

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
)

// NewPut returns the put that would carry a stored document's metadata, with
// its BSON types intact. versionID is "" for a master. It fails as ParseEntry does.
func NewPut(bucket, name, versionID string, metadata bson.Raw) (*Entry, error) {
	return new(parser).put(bucket, name, versionID, metadata)
}

// NewPutAsSent is NewPut as ParseEntryAsSent reads it: the metadata is untouched.
func NewPutAsSent(bucket, name, versionID string, metadata bson.Raw) (*Entry, error) {
	return (&parser{asSent: true}).put(bucket, name, versionID, metadata)
}

func (p *parser) put(bucket, name, versionID string, metadata bson.Raw) (*Entry, error) {
	p.readBucket(rawdoc.String(bucket))
	suffix := p.readKey(rawdoc.String(V0.DocumentID(name, versionID)))
	return p.result(p.readPut(bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: metadata}, suffix))
}
