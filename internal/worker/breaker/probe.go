package breaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"mongo-processor/config"
	"mongo-processor/internal/observe/logging"
)

// defaultTimeout keeps a Prometheus that never answers from ending the rounds.
const defaultTimeout = 10 * time.Second

// A probe is one condition. Its String says what it last saw.
type probe interface {
	fmt.Stringer
	// refresh reports whether Prometheus, if the probe needs it, answered.
	refresh(ctx context.Context) bool
	passes() bool
}

func newProbe(settings config.Probe, log *slog.Logger) (probe, error) {
	switch settings.Type {
	case config.ProbeNoop:
		return constantProbe(settings.Constant), nil
	case config.ProbePrometheusQuery:
		return newQueryProbe(settings, settings.Query, log)
	case config.ProbeKafkaConsumerLag:
		// PromQL's strings take Go's escapes.
		labels := fmt.Sprintf("group=%q", settings.ConsumerGroup)
		if settings.Topic != "" {
			labels += fmt.Sprintf(",topic=%q", settings.Topic)
		}
		return newQueryProbe(settings, "kafka_consumergroup_group_lag{"+labels+"}", log)
	default:
		return nil, fmt.Errorf("unknown type %q", settings.Type)
	}
}

type constantProbe bool

func (constantProbe) refresh(context.Context) bool { return true }
func (p constantProbe) passes() bool               { return bool(p) }
func (p constantProbe) String() string             { return fmt.Sprintf("noop returns %t", bool(p)) }

// queryProbe passes while the last value that Prometheus gave is below a threshold.
type queryProbe struct {
	prometheus prometheus.API
	query      string
	timeout    time.Duration
	threshold  float64
	failure    *logging.Throttle

	value float64
}

func newQueryProbe(settings config.Probe, series string, log *slog.Logger) (probe, error) {
	client, err := api.NewClient(api.Config{Address: string(settings.Endpoint)})
	if err != nil {
		// The parser's error quotes the endpoint, which may hold credentials.
		return nil, errors.New("prometheus.endpoint is not a URL")
	}
	if settings.AveragedOver != "" {
		series = "avg_over_time(" + series + "[" + settings.AveragedOver + "])"
	}
	query := "sum(" + series + ")"
	return &queryProbe{
		prometheus: prometheus.NewAPI(client),
		query:      query,
		timeout:    cmp.Or(settings.Timeout, defaultTimeout),
		threshold:  settings.Threshold,
		failure:    logging.NewThrottle(log.With("prometheus", client.URL("", nil).Host, "query", query), slog.LevelWarn),
	}, nil
}

func (p *queryProbe) passes() bool { return p.value < p.threshold }

func (p *queryProbe) String() string {
	return fmt.Sprintf("%s is %g, and its threshold is %g", p.query, p.value, p.threshold)
}

// refresh keeps the last value on an error, an empty answer or NaN.
func (p *queryProbe) refresh(ctx context.Context) bool {
	queryCtx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	answer, _, _, err := p.prometheus.Query(queryCtx, p.query, time.Time{})
	if err != nil {
		if ctx.Err() == nil {
			p.failure.Failed("the circuit breaker cannot query Prometheus; the probe keeps its last value", "error", withoutURL(err))
		}
		return false
	}
	p.failure.Recovered("the circuit breaker can query Prometheus again")
	if samples, _ := answer.(model.Vector); len(samples) > 0 && !math.IsNaN(float64(samples[0].Value)) {
		p.value = float64(samples[0].Value)
	}
	return true
}

// withoutURL drops the URL from an HTTP error. net/http hides a password there,
// but not a token given as the user name or in the query.
func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
