package history

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/store/sink"
	"mongo-processor/processor"
)

// Entry is what one entry, or one command, did to one version of an object.
type Entry struct {
	// Time is when it was applied.
	Time time.Time `json:"time"`
	// Outcome is "duplicate" or "ignored" only if the entry mended the master.
	Outcome processor.Outcome `json:"outcome"`
	// VersionID is empty for an unversioned object.
	VersionID      string `json:"versionId"`
	IsDeleteMarker bool   `json:"isDeleteMarker"`
	// Created is true if nothing was stored before; otherwise Fields are those that changed.
	Created bool     `json:"created"`
	Fields  []string `json:"fields"`
	Origin  string   `json:"origin"`
	// Record is nil where Kafka played no part.
	Record *Source `json:"record,omitempty"`
}

// listed matches the changes that stand for an entry.
var listed = bson.D{{Key: "changes.outcome", Value: bson.D{{Key: "$exists", Value: true}}}}

// Entries visits the changes in scope, oldest first.
func (s *Store) Entries(ctx context.Context, scope Scope, visit func(Entry) error) error {
	pipeline := append(scope.rows("changes.before"),
		stage("$match", listed),
		stage("$sort", bson.D{{Key: "clusterTime", Value: 1}, {Key: "changes.step", Value: 1}, {Key: "changes.versionId", Value: -1}}),
	)
	return each(ctx, s, pipeline, func(r row) error {
		if err := sink.CheckFormat("the history", r.Format); err != nil {
			return err
		}
		c := r.Change
		fields := append([]string{}, c.Fields...)
		slices.Sort(fields)
		return visit(Entry{
			Time: r.Time, Outcome: c.Outcome, VersionID: cmp.Or(c.VersionID, c.Bears), IsDeleteMarker: c.Marker,
			Created: c.Outcome == processor.Written && c.Size > 0 && len(fields) == 0, Fields: fields, Origin: r.Origin, Record: c.Record,
		})
	})
}
