package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Removals counts what takes objects from clients' sight.
type Removals struct {
	// Deletes counts entries that deleted an object, a version or a bucket, and
	// WithBucket the documents that such a bucket still held.
	Deletes, DeleteMarkers, WithBucket int64
}

type removalMetrics struct{ deletes, markers, withBucket prometheus.Counter }

func newRemovalMetrics(factory promauto.Factory) removalMetrics {
	byKind := factory.NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "removals_total", Help: "Deletes, new delete markers, and documents that went with their bucket.",
	}, []string{"kind"})
	return removalMetrics{byKind.WithLabelValues("delete"), byKind.WithLabelValues("delete_marker"), byKind.WithLabelValues("with_bucket")}
}

// Removed counts those of a committed batch.
func (m *Metrics) Removed(r Removals) {
	m.removals.deletes.Add(float64(r.Deletes))
	m.removals.markers.Add(float64(r.DeleteMarkers))
	m.removals.withBucket.Add(float64(r.WithBucket))
}
