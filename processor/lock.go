package processor

import (
	"errors"
	"fmt"
	"time"

	"mongo-processor/object"
)

// clockAllowance ends a retention early, since production's clock may be ahead of this one.
const clockAllowance = 5 * time.Minute

// ErrLocked parks a step that would remove or replace a locked version.
var ErrLocked = errors.New("is under COMPLIANCE retention")

// LockedError names a document that its lock has kept. It is ErrLocked.
type LockedError struct {
	// VersionID is the document's address: "" for a master that stands alone.
	VersionID string
	// Until is zero if the retention's date cannot be read. It then never ends.
	Until time.Time
}

func (e *LockedError) Error() string {
	what, until := "the null version", "a date that cannot be read"
	if e.VersionID != master {
		what = fmt.Sprintf("version %+.100q", e.VersionID)
	}
	if !e.Until.IsZero() {
		until = e.Until.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("%s %v until %s", what, ErrLocked, until)
}

func (*LockedError) Unwrap() error { return ErrLocked }

// CheckUnlocked returns a *LockedError if ProtectLocked keeps the document that
// is stored at an address. It serves whoever removes documents other than by a step.
func (p *Processor) CheckUnlocked(versionID string, stored *object.Metadata) error {
	if bound := p.locksNow().on(versionID, stored.Live(versionID)); bound != nil {
		return bound.LockedError
	}
	return nil
}

// CheckSentUnlocked returns a *LockedError if the step puts a document that
// ProtectLocked would keep. It serves whoever would drop a step unapplied.
func (p *Processor) CheckSentUnlocked(step Step) error {
	if step.entry == nil || step.entry.IsDelete() {
		return nil
	}
	return p.CheckUnlocked(step.entry.OwnVersionID(), step.entry.Metadata)
}

// locks tells which documents are locked, as of one instant. The zero value says that none is.
type locks struct {
	protect bool
	now     time.Time
}

func (p *Processor) locksNow() locks {
	l := locks{protect: p.ProtectLocked}
	if l.protect && p.Now != nil {
		l.now = p.Now()
	}
	return l
}

// lock is a locked document.
type lock struct {
	*LockedError
	document *object.Metadata
}

func (l locks) on(versionID string, m *object.Metadata) *lock {
	if !l.protect || m == nil {
		return nil
	}
	until, retained := m.Retention()
	if !retained || !until.IsZero() && !l.now.Add(clockAllowance).Before(until) {
		return nil
	}
	return &lock{&LockedError{VersionID: versionID, Until: until}, m}
}

// lockAt returns the lock that binds an address, or nil. A master that is a copy
// has none of its own, since it is settled from its version. A null version is
// bound under its id even while the master alone holds it.
func (v *view) lockAt(versionID string) *lock {
	if !v.locks.protect {
		return nil
	}
	current := v.get(master)
	if versionID == master {
		if bound := v.locks.on(master, current); bound != nil && !v.hasVersionOf(current) {
			return bound
		}
		return nil
	}
	if bound := v.locks.on(versionID, v.get(versionID)); bound != nil || current == nil || current.VersionID() != versionID {
		return bound
	}
	return v.locks.on(versionID, current)
}

// allowed returns as much of want as the lock lets in. It is nil where want is
// no update of the locked document, but would remove it or take its place.
func (l *lock) allowed(want *object.Metadata) *object.Metadata {
	if want.Live(l.VersionID) == nil || l.VersionID == master && !want.SameContent(l.document) {
		return nil
	}
	return want.KeepLocked(l.document)
}

// allowedPut returns what a put may write at an address, in place of document.
func (v *view) allowedPut(at string, document *object.Metadata, result *Result) (*object.Metadata, error) {
	if !v.locks.protect {
		return document, nil
	}
	bound := v.lockAt(at)
	var kept *object.Metadata
	switch unversioned := v.lockAt(master); {
	case at != master && unversioned != nil && unversioned.document.VersionID() == "":
		// Any version replaces an unversioned master, so only that very object may come as one.
		former := unversioned.document.With(
			object.Field{Name: "versionId", Value: document.Get("versionId")},
			object.Field{Name: "isNull", Value: document.Get("isNull")})
		if bound == nil && document.IsNull() && document.SameContent(former) {
			kept = document.KeepLocked(former)
		}
		bound = unversioned
	case bound == nil:
		return document, nil
	default:
		kept = bound.allowed(document)
	}
	if kept == nil {
		return nil, bound.LockedError
	}
	if kept != document {
		result.Locked = append(result.Locked, bound.LockedError)
	}
	return kept, nil
}

// allowedRewrite returns what a rewrite may leave at an address, in place of want.
func (v *view) allowedRewrite(at string, stored, want *object.Metadata, result *Result) *object.Metadata {
	bound := v.lockAt(at)
	if bound == nil || object.Identical(want, stored) {
		return want
	}
	kept := bound.allowed(want)
	if kept == nil {
		kept = stored
	}
	if kept != want {
		result.Locked = append(result.Locked, bound.LockedError)
	}
	return kept
}

// keepAsVersion gives a locked null version a document of its own before a
// newer version takes the master from it, as CloudServer would have done.
func (v *view) keepAsVersion() {
	if bound := v.lockAt(master); bound != nil && bound.document.VersionID() != "" {
		v.set(Change{VersionID: bound.document.VersionID(), After: bound.document})
	}
}
