package processor

import (
	"mongo-processor/mode"
	"mongo-processor/object"
)

// Document returns what a put leaves where it finds stored: a first write if
// that is nil, else a merge, or stored itself if the put brings nothing. It is
// for a RewriteFunc, which chooses the address and what counts as stored.
func (p *Processor) Document(e *object.Entry, b *object.Bucket, stored *object.Metadata) (*object.Metadata, error) {
	decider := p.Mode
	if decider == nil {
		decider = mode.Ingestion{}
	}
	content := decider.ChangedContent(e, stored).Content
	switch {
	case stored == nil:
		first, _, err := decider.NewObject(e, b)
		if err != nil {
			return nil, err
		}
		return p.finish(first, nil, b, e.Name, content), nil
	case len(content) == 0:
		return stored, nil
	default:
		return p.finish(decider.Merge(e, stored), stored, b, e.Name, content), nil
	}
}
