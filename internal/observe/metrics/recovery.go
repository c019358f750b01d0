package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

type recoveryMetrics struct{ point, expected prometheus.Gauge }

func newRecoveryMetrics(gauge func(name, help string) prometheus.Gauge) recoveryMetrics {
	return recoveryMetrics{
		point:    gauge("recovery_point_timestamp_seconds", "Production's time up to which every change is applied, parked or waiting; 0 if there is none."),
		expected: gauge("recovery_point_expected", "1 from the topic's first heartbeat until a failover."),
	}
}

// SetRecoveryPoint takes the zero time if there is none.
func (m *Metrics) SetRecoveryPoint(point time.Time, expected bool) {
	m.recovery.point.Set(float64(max(0, point.Unix())))
	if expected {
		m.recovery.expected.Set(1)
	} else {
		m.recovery.expected.Set(0)
	}
}
