// Package metrics holds the worker's Prometheus metrics: those that Zenko's
// dashboards and alerts query, and our own. None is labelled by bucket or key,
// since those have no bound.
package metrics

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const prefix = "mongo_processor_"

// The outcomes that Processed takes.
const (
	Written   = "written"
	Deleted   = "deleted"
	Duplicate = "duplicate"
	Ignored   = "ignored"
	Skipped   = "skipped"
	Parked    = "parked"
)

// The reasons that Retry takes.
const (
	Conflict = "conflict"
	Outage   = "outage"
)

// Metrics is safe for concurrent use. Every series exists from the start, so
// that rate() sees its first increase.
type Metrics struct {
	registry *prometheus.Registry
	backbeat backbeatMetrics
	lag      lagCollector
	recovery recoveryMetrics
	removals removalMetrics

	entries         *prometheus.CounterVec
	entriesOf       map[string]prometheus.Counter // spares Processed the hashing of a label
	retries         *prometheus.CounterVec
	batchEntries    prometheus.Histogram
	batchSeconds    prometheus.Histogram
	parked, waiting prometheus.Gauge
	outbox          prometheus.Gauge
	partitions      prometheus.Gauge
	paused, ready   prometheus.Gauge
	lastAppliedMs   atomic.Int64
	breakerErrors   atomic.Pointer[func() int]
}

// New returns metrics on a registry of their own, with those of the Go runtime
// and the process.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	factory := promauto.With(registry)
	gauge := func(name, help string) prometheus.Gauge {
		return factory.NewGauge(prometheus.GaugeOpts{Name: prefix + name, Help: help})
	}
	m := &Metrics{
		registry: registry,
		backbeat: newBackbeatMetrics(factory),
		recovery: newRecoveryMetrics(gauge),
		removals: newRemovalMetrics(factory),
		entries: factory.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "entries_total", Help: "Entries processed, by outcome.",
		}, []string{"outcome"}),
		entriesOf: map[string]prometheus.Counter{},
		retries: factory.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "retries_total", Help: "Batches tried again, by reason.",
		}, []string{"reason"}),
		batchEntries: factory.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "batch_entries", Help: "Entries in each committed batch.",
			Buckets: []float64{1, 10, 50, 100, 250, 500, 1000, 2500, 5000, 10000},
		}),
		batchSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "batch_duration_seconds", Help: "Time taken to apply each batch.",
			Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}),
		parked:     gauge("parked_entries", "Entries that are parked until an operator acts."),
		waiting:    gauge("waiting_entries", "Entries that wait for their bucket."),
		outbox:     gauge("outbox_records", "Feedback records not yet delivered."),
		partitions: gauge("owned_partitions", "Partitions that this worker owns."),
		paused:     gauge("paused", "1 while an operator's hold stops consumption."),
		ready:      gauge("ready", "1 while Kafka and MongoDB are reachable and the group is joined."),
	}
	for _, outcome := range []string{Written, Deleted, Duplicate, Ignored, Skipped, Parked} {
		m.entriesOf[outcome] = m.entries.WithLabelValues(outcome)
	}
	m.retries.WithLabelValues(Conflict)
	m.retries.WithLabelValues(Outage)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: prefix + "last_applied_timestamp_seconds",
		Help: "Kafka timestamp of the newest entry that this worker has applied; 0 before the first.",
	}, func() float64 { return float64(m.lastAppliedMs.Load()) / 1000 })
	factory.NewCounterFunc(prometheus.CounterOpts{
		Name: "s3_circuit_breaker_errors_count",
		Help: "Rises every 10 s while the circuit breaker cannot query Prometheus.",
	}, func() float64 {
		if count := m.breakerErrors.Load(); count != nil {
			return float64((*count)())
		}
		return 0
	})
	registry.MustRegister(&m.lag, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Handler serves the metrics in Prometheus's formats.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Pulled counts n records read from Kafka.
func (m *Metrics) Pulled(n int) { m.backbeat.pulled.Add(float64(n)) }

// Processed counts one entry, whose outcome became durable elapsed after it was read.
func (m *Metrics) Processed(outcome string, elapsed time.Duration) {
	m.count(outcome)
	if outcome == Parked {
		m.backbeat.failed.Observe(elapsed.Seconds())
	} else {
		m.backbeat.succeeded.Observe(elapsed.Seconds())
	}
}

// Waiting counts, as parked, an entry that waits for its bucket. That is neither a
// success nor an error: it is Processed when the wait ends.
func (m *Metrics) Waiting() { m.count(Parked) }

func (m *Metrics) count(outcome string) {
	counter, known := m.entriesOf[outcome]
	if !known {
		counter = m.entries.WithLabelValues(outcome)
	}
	counter.Inc()
}

// ConsumeError counts a failure to read from Kafka.
func (m *Metrics) ConsumeError() { m.backbeat.consumeErrors.Inc() }

// BreakerState sets the circuit breaker's state: 0 nominal, 1 stabilizing, 2 tripped.
func (m *Metrics) BreakerState(state int) { m.backbeat.breaker.Set(float64(state)) }

// ObserveBreakerErrors sets what is asked, at each scrape, for the breaker's count of errors.
func (m *Metrics) ObserveBreakerErrors(count func() int) { m.breakerErrors.Store(&count) }

// Batch records one committed batch.
func (m *Metrics) Batch(entries int, took time.Duration) {
	m.batchEntries.Observe(float64(entries))
	m.batchSeconds.Observe(took.Seconds())
}

// Retry counts a batch that is tried again, after a Conflict or an Outage.
func (m *Metrics) Retry(reason string) { m.retries.WithLabelValues(reason).Inc() }

// SetParked sets how many entries in the whole sink need an operator, and how
// many wait for their bucket.
func (m *Metrics) SetParked(parked, waiting int64) {
	m.parked.Set(float64(parked))
	m.waiting.Set(float64(waiting))
}

// SetOutbox sets how many feedback records are not yet delivered.
func (m *Metrics) SetOutbox(n int64) { m.outbox.Set(float64(n)) }

// SetPartitions sets how many partitions this worker owns.
func (m *Metrics) SetPartitions(n int) { m.partitions.Set(float64(n)) }

// SetPaused sets whether an operator's hold is in force.
func (m *Metrics) SetPaused(paused bool) { m.paused.Set(flag(paused)) }

// SetReady mirrors the readiness probe.
func (m *Metrics) SetReady(ready bool) { m.ready.Set(flag(ready)) }

// SetLastApplied takes the Kafka timestamp of an applied record. The newest one
// is kept, since partitions advance at their own pace.
func (m *Metrics) SetLastApplied(timestamp time.Time) {
	for ms := timestamp.UnixMilli(); ; {
		kept := m.lastAppliedMs.Load()
		if ms <= kept || m.lastAppliedMs.CompareAndSwap(kept, ms) {
			return
		}
	}
}

func flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
