package rollback

import (
	"mongo-processor/internal/store/history"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// localizer is a mode in which another service copies data to this site and
// rewrites its placement, which must then not be undone.
type localizer interface {
	KeepLocalized(want, stored *object.Metadata) *object.Metadata
}

// part is one step: the changed documents of one object, or some of them if they are very many.
type part struct {
	object    *objectState
	documents []*document
	load      load
}

// objectState is what the parts of one object share.
type objectState struct {
	name string
	// isSplit is true if there are several parts.
	isSplit bool

	// firstMaster is the live master that the first part found.
	firstMaster     *object.Metadata
	begun           bool
	versionsChanged bool
}

// document is one document's past, and what the step's latest run made of it.
type document struct {
	*history.Past
	want *object.Metadata
	// moved is the latest state of that content whose placement another service set, if any.
	moved *object.Metadata
}

func (p *part) add(past *history.Past) {
	p.documents = append(p.documents, &document{Past: past})
	p.load.documents++
	p.load.bytes += past.Size
	for _, held := range []*object.Metadata{past.Then, past.Moved} {
		if held != nil {
			p.load.bytes += len(held.BSON())
		}
	}
}

func (p *part) step(bucket string, keeper localizer) processor.Step {
	rewritings := make([]processor.Rewriting, len(p.documents))
	for i, d := range p.documents {
		rewritings[i] = processor.Rewriting{VersionID: d.VersionID, To: func(_ *object.Bucket, stored *object.Metadata) (*object.Metadata, error) {
			d.want, d.moved = d.Then, d.Moved
			if d.IsMoved(stored) && (d.Then == nil || d.Then.SameContent(stored)) {
				d.moved = stored
			}
			if d.VersionID == "" && d.Then != nil {
				d.moved = p.movedAsVersion(d)
			}
			if keeper != nil && d.Then != nil && d.moved != nil {
				d.want = keeper.KeepLocalized(d.Then, d.moved)
			}
			return d.want, nil
		}}
	}
	return processor.RewriteAll(bucket, p.object.name, rewritings)
}

// movedAsVersion returns a master's moved state. A null or unversioned master
// may since have been sent again under a version key, and been localized there.
func (p *part) movedAsVersion(master *document) *object.Metadata {
	for _, d := range p.documents {
		if d == master || d.Then != nil || d.moved == nil || !d.moved.IsNull() {
			continue
		}
		moved := d.moved
		if master.Then.VersionID() == "" {
			moved = moved.With(object.Field{Name: "versionId"})
		}
		if master.Then.SameContent(moved) {
			return moved
		}
	}
	return master.moved
}
