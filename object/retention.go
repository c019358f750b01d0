package object

import (
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
)

// Retention reports whether m has a COMPLIANCE retention, ended or not, and its
// date. The date is zero if it cannot be read.
func (m *Metadata) Retention() (until time.Time, retained bool) {
	if m.Text("retentionMode") != "COMPLIANCE" {
		return time.Time{}, false
	}
	value := m.Get("retentionDate")
	return retentionDate(value), rawdoc.IsSet(value)
}

// retentionDate reads text or a BSON date. The text is spelled as the S3 client sent it.
func retentionDate(value bson.RawValue) time.Time {
	if value.Type != bson.TypeString && value.Type != bson.TypeDateTime {
		return time.Time{}
	}
	until, _ := rawdoc.Time(value)
	return until
}

// KeepLocked returns m as an update of a locked document may leave it: with that
// document's retention mode, the later of the two dates, and all that says which
// version it is and whether it is there. It returns m itself if m keeps to that.
func (m *Metadata) KeepLocked(locked *Metadata) *Metadata {
	// Readers disagree on which of two fields with one name counts.
	if single := rawdoc.LastWins(m.raw); len(single) != len(m.raw) {
		m = (&Metadata{raw: single}).With()
	}
	var kept []Field
	keep := func(name string, mayBecome func(old, next bson.RawValue) bool) {
		if old, next := locked.Get(name), m.Get(name); !rawdoc.Equal(old, next) && !mayBecome(old, next) {
			kept = append(kept, Field{Name: name, Value: old})
		}
	}
	for _, name := range [...]string{"retentionMode", "content-md5", "content-length", "versionId"} {
		keep(name, func(_, _ bson.RawValue) bool { return false })
	}
	keep("retentionDate", func(old, next bson.RawValue) bool {
		from, to := retentionDate(old), retentionDate(next)
		return !from.IsZero() && !to.Before(from)
	})
	for _, name := range [...]string{"isDeleteMarker", "deleted", "isPHD"} {
		keep(name, staysOff)
	}
	// An object with no version id is the null version, flagged or not.
	if locked.versionID != "" {
		keep("isNull", staysOff)
	}
	if len(kept) == 0 {
		return m
	}
	return m.With(kept...)
}

// staysOff takes only false and absence for off: to Zenko, a flag such as [] or null may hide a document.
func staysOff(old, next bson.RawValue) bool {
	return !rawdoc.IsSet(old) && (next.Type == 0 || next.Type == bson.TypeBoolean && !next.Boolean())
}
