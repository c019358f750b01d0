package worker

import (
	"slices"

	"mongo-processor/internal/observe/metrics"
	"mongo-processor/internal/store/batch"
	"mongo-processor/processor"
)

// removals counts what the alert on a mass delete looks at.
func removals(applied batch.Applied) metrics.Removals {
	counts := metrics.Removals{WithBucket: applied.Dropped}
	for i := range applied.Results {
		switch result := &applied.Results[i]; {
		case result.Outcome == processor.Deleted:
			counts.Deletes++
		case result.Outcome == processor.Written && slices.ContainsFunc(result.Changes, laysMarker):
			counts.DeleteMarkers++
		}
	}
	return counts
}

func laysMarker(c processor.Change) bool {
	before := c.Before.Live(c.VersionID)
	return c.After != nil && c.After.IsDeleteMarker() && (before == nil || !before.IsDeleteMarker())
}
