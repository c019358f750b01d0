package verify

import (
	"mongo-processor/mode"
	"mongo-processor/object"
)

// mirroring is a mode whose sink is a copy of its source, but for what a merge
// leaves. Only such a mode, or one that stores what it is sent, can be verified.
type mirroring interface {
	mode.ProcessorMode
	// MergedFields names the fields that Merge takes into a document stored in that location.
	MergedFields(location string) []string
}

// localizing is a mode whose sink may have made its own copy of an object's data.
type localizing interface {
	// RemoteLocations names the locations whose data is still at production.
	RemoteLocations() []string
	// KeepLocalized returns want with stored's placement, if that is this site's own copy of it.
	KeepLocalized(want, stored *object.Metadata) *object.Metadata
	// WithRemote returns the same mode with one more remote location.
	WithRemote(location string) mode.ProcessorMode
}

// missesMoves reports whether the mode takes every placement for a localized
// one, for want of a remote location. None can have been localized then.
func missesMoves(m mode.ProcessorMode) bool {
	l, ok := m.(localizing)
	return ok && len(l.RemoteLocations()) == 0
}

// rules are what a document stored in one location is compared by.
type rules struct {
	mode   mode.ProcessorMode
	merged []string
}

func newRules(m mirroring, location string) rules {
	if missesMoves(m) {
		m = m.(localizing).WithRemote(location).(mirroring)
	}
	return rules{m, m.MergedFields(location)}
}
