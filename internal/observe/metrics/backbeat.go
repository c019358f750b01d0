package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// backbeatMetrics are what Zenko's dashboards and alerts query. Their names,
// labels and buckets are Backbeat's, and must not change.
type backbeatMetrics struct {
	pulled            prometheus.Counter
	succeeded, failed prometheus.Observer
	consumeErrors     prometheus.Counter
	breaker           prometheus.Gauge
}

func newBackbeatMetrics(factory promauto.Factory) backbeatMetrics {
	elapsed := factory.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "s3_ingestion_mongo_processed_elapsed_seconds",
		Help:    "Time from reading each entry to its durable outcome; the status is error if it was parked for an operator.",
		Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, .75, 1, 5, 10},
	}, []string{"status"})
	return backbeatMetrics{
		pulled: factory.NewCounter(prometheus.CounterOpts{
			Name: "s3_ingestion_kafka_messages_pulled_total",
			Help: "Records read from Kafka.",
		}),
		succeeded: elapsed.WithLabelValues("success"),
		failed:    elapsed.WithLabelValues("error"),
		consumeErrors: factory.NewCounter(prometheus.CounterOpts{
			Name:        "s3_ingestion_kafka_consume_status_total",
			Help:        "Failures to read from Kafka.",
			ConstLabels: prometheus.Labels{"origin": "ingestion", "status": "error"},
		}),
		breaker: factory.NewGauge(prometheus.GaugeOpts{
			Name:        "s3_circuit_breaker",
			Help:        "The circuit breaker's state: 0 nominal, 1 stabilizing, 2 tripped.",
			ConstLabels: prometheus.Labels{"type": "mongo_queue_processor"},
		}),
	}
}
