package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
)

// Lag is how far a worker is behind on the partitions that it owns or, while it
// cannot claim any, how far the whole group is.
type Lag struct {
	// Seconds is the age of the oldest entry not yet applied, 0 when caught up.
	Seconds float64
	// Entries is the number of offsets not yet applied.
	Entries int64
	// RetentionUsed is the share of the topic's retention time, 0 to 1, that the
	// oldest entry has lived. At 1, Kafka may remove entries that were never applied.
	RetentionUsed float64
}

var (
	lagSeconds    = prometheus.NewDesc(prefix+"lag_seconds", "Age of the oldest entry not yet applied; 0 when caught up.", nil, nil)
	lagEntries    = prometheus.NewDesc(prefix+"lag_entries", "Entries not yet applied.", nil, nil)
	retentionUsed = prometheus.NewDesc(prefix+"retention_used_ratio", "Share of the topic's retention time that the oldest unapplied entry has lived.", nil, nil)
)

// lagCollector measures once for all three metrics.
func lagCollector(measure func() Lag) prometheus.CollectorFunc {
	return func(metrics chan<- prometheus.Metric) {
		lag := measure()
		// A producer whose clock is ahead of ours would make an age negative.
		metrics <- prometheus.MustNewConstMetric(lagSeconds, prometheus.GaugeValue, max(lag.Seconds, 0))
		metrics <- prometheus.MustNewConstMetric(lagEntries, prometheus.GaugeValue, float64(max(lag.Entries, 0)))
		metrics <- prometheus.MustNewConstMetric(retentionUsed, prometheus.GaugeValue, min(max(lag.RetentionUsed, 0), 1))
	}
}
