package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// registry holds one service's metrics, with those of the Go runtime and the process.
type registry struct {
	all     *prometheus.Registry
	factory promauto.Factory
	// prefix starts the name of each metric that a method here makes.
	prefix string
}

func newRegistry(prefix string) registry {
	all := prometheus.NewRegistry()
	all.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry{all: all, factory: promauto.With(all), prefix: prefix}
}

// Handler serves the metrics in Prometheus's formats.
func (r registry) Handler() http.Handler { return promhttp.HandlerFor(r.all, promhttp.HandlerOpts{}) }

func (r registry) gauge(name, help string) prometheus.Gauge {
	return r.factory.NewGauge(prometheus.GaugeOpts{Name: r.prefix + name, Help: help})
}

// gaugeFunc calls measure at every scrape.
func (r registry) gaugeFunc(name, help string, measure func() float64) {
	r.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: r.prefix + name, Help: help}, measure)
}

// counters makes each value's series at once, so that rate() sees its first increase.
func (r registry) counters(name, help, label string, values ...string) *prometheus.CounterVec {
	vector := r.factory.NewCounterVec(prometheus.CounterOpts{Name: r.prefix + name, Help: help}, []string{label})
	for _, value := range values {
		vector.WithLabelValues(value)
	}
	return vector
}

func (r registry) histogram(name, help string, buckets []float64) prometheus.Histogram {
	return r.factory.NewHistogram(prometheus.HistogramOpts{Name: r.prefix + name, Help: help, Buckets: buckets})
}

func flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
