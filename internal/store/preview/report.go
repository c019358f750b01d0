package preview

import (
	"encoding/json"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/store/history"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// Report is one step's result, for a person (Text) or as JSON. A listing embeds
// it in a row that says which step it was.
type Report struct {
	Outcome processor.Outcome `json:"outcome"`
	Reason  string            `json:"reason"`
	Bucket  string            `json:"bucket,omitempty"`
	Key     string            `json:"key,omitempty"`
	Changes []Change          `json:"changes"`
}

// Action is what happens to a document.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Remove Action = "remove"
)

// Change is what a step does to one document.
type Change struct {
	Action Action `json:"action"`
	ID     string `json:"id"`
	// VersionID is empty for the master.
	VersionID string `json:"versionId,omitempty"`
	// CopyOf is the version that a master is copied from.
	CopyOf string `json:"copyOf,omitempty"`
	// Fields are those that differ, or the main ones of a document that comes or goes.
	Fields []Field `json:"fields"`
}

// Field is one field's values as relaxed Extended JSON. An absent one is empty.
type Field struct {
	Path   string          `json:"path"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`

	difference rawdoc.Difference
}

// mainFields stand for a whole document.
var mainFields = []string{"isDeleteMarker", "content-length", "dataStoreName", "owner-display-name", "tags", "legalHold", "retentionMode"}

// Describe makes the report of a result.
func Describe(result processor.Result) Report {
	report := Report{
		Outcome: result.Outcome, Reason: result.Reason,
		Bucket: result.Address.Bucket, Key: result.Address.Name, Changes: []Change{},
	}
	if report.Reason == "" && result.Outcome == processor.Deleted {
		report.Reason = "the stored document is removed"
	}
	for _, change := range history.NetChanges(result) {
		if change.Before != nil || change.After != nil {
			report.Changes = append(report.Changes, describeChange(change))
		}
	}
	return report
}

func describeChange(c processor.Change) Change {
	change := Change{Action: Update, ID: c.ID, VersionID: c.VersionID, Fields: []Field{}}
	if c.CopyOf != nil {
		change.CopyOf = c.CopyOf.Value.VersionID()
	}
	before, after := rawdoc.Document().Value, rawdoc.Document().Value
	switch {
	case c.Before == nil:
		change.Action, after = Create, outline(c.After)
	case c.After == nil:
		change.Action, before = Remove, outline(c.Before)
	default:
		before, after = c.Before.BSON(), c.After.BSON()
	}
	for _, d := range rawdoc.Diff(before, after) {
		change.Fields = append(change.Fields, Field{Path: d.Path, Before: asJSON(d.A), After: asJSON(d.B), difference: d})
	}
	return change
}

// outline keeps those of a document's main fields that say something.
func outline(m *object.Metadata) bson.Raw {
	var fields []rawdoc.Field
	for _, name := range mainFields {
		switch value := m.Get(name); rawdoc.Format(value) {
		case `""`, "{}", "false", "null":
		default:
			fields = append(fields, rawdoc.Field{Name: name, Value: value})
		}
	}
	return rawdoc.Document(fields...).Value
}

func asJSON(value bson.RawValue) json.RawMessage {
	if value.Type == 0 {
		return nil
	}
	text := []byte(rawdoc.Format(value))
	if !json.Valid(text) {
		text, _ = json.Marshal(string(text)) // a string always encodes
	}
	return text
}
