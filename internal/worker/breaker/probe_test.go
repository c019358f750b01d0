package breaker

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"mongo-processor/config"
	"mongo-processor/internal/observe/logging"
)

const emptyAnswer = `{"status":"success","data":{"resultType":"vector","result":[]}}`

func sample(value string) string {
	return strings.Replace(emptyAnswer, "[]", `[{"metric":{},"value":[1,"`+value+`"]}]`, 1)
}

func probeOf(t *testing.T, settings config.Probe, log io.Writer) probe {
	t.Helper()
	p, err := newProbe(settings, logging.New(log, config.LevelTrace))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPrometheusGetsBackbeatsQueriesAndTheEndpointsCredentials(t *testing.T) {
	requests := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		requests <- fmt.Sprintf("%s:%s %s %s", user, password, r.URL.Path, r.FormValue("query"))
		_, _ = io.WriteString(w, emptyAnswer)
	}))
	defer server.Close()

	const lag = config.ProbeKafkaConsumerLag
	for want, settings := range map[string]config.Probe{
		`sum(up{a="b"})`:             {Type: config.ProbePrometheusQuery, Query: `up{a="b"}`},
		`sum(avg_over_time(up[5m]))`: {Type: config.ProbePrometheusQuery, Query: "up", AveragedOver: "5m"},

		`sum(kafka_consumergroup_group_lag{group="a\"}\\\n"})`:                       {Type: lag, ConsumerGroup: "a\"}\\\n"},
		`sum(avg_over_time(kafka_consumergroup_group_lag{group="g",topic="t"}[1h]))`: {Type: lag, ConsumerGroup: "g", Topic: "t", AveragedOver: "1h"},
	} {
		settings.Endpoint = config.Secret("http://me:pw@" + server.Listener.Addr().String() + "/prom/")
		probeOf(t, settings, io.Discard).refresh(t.Context())
		if got, want := <-requests, "me:pw /prom/api/v1/query "+want; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAProbePassesBelowItsThresholdAndKeepsItsValueWithoutAnAnswer(t *testing.T) {
	answers := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, <-answers)
	}))
	defer server.Close()

	p := probeOf(t, config.Probe{Type: config.ProbePrometheusQuery, Endpoint: config.Secret(server.URL), Query: "up", Threshold: 10}, io.Discard)
	for i, c := range []struct {
		answer string
		passes bool
	}{
		{emptyAnswer, true},
		{sample("10"), false},
		{emptyAnswer, false},
		{`{"status":"error","errorType":"bad_data","error":"parse error"}`, false},
		{"<html>", false},
		{sample("9.5"), true},
		{sample("NaN"), true},
		{"<html>", true},
		{sample("+Inf"), false},
	} {
		answers <- c.answer
		if p.refresh(t.Context()); p.passes() != c.passes {
			t.Errorf("answer %d, %s: passes is %t: %v", i, c.answer, p.passes(), p)
		}
	}
	if want := "is +Inf, and its threshold is 10"; !strings.HasSuffix(p.String(), want) {
		t.Errorf("the log would say %q, want it to end in %q", p, want)
	}
}

func TestASilentPrometheusIsLoggedWithoutCredentials(t *testing.T) {
	release := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer server.Close()
	defer close(release)

	var log strings.Builder
	host := server.Listener.Addr().String()
	probeOf(t, config.Probe{
		Type: config.ProbePrometheusQuery, Query: "up", Timeout: 20 * time.Millisecond,
		Endpoint: config.Secret("http://hunter2:hunter2@" + host + "/?token=hunter2"),
	}, &log).refresh(t.Context())
	if line := log.String(); strings.Contains(line, "hunter2") || !strings.Contains(line, host) || !strings.Contains(line, "deadline exceeded") {
		t.Errorf("logged %s", line)
	}
}

func TestABadEndpointIsRefusedWithoutBeingQuoted(t *testing.T) {
	_, err := New(config.CircuitBreaker{Probes: []config.Probe{
		{Type: config.ProbePrometheusQuery, Endpoint: "http://me:hunter2%zz@127.0.0.1"},
	}}, slog.New(slog.DiscardHandler), nil)
	if want := "circuitBreaker.probes[0]: prometheus.endpoint is not a URL"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestANoopProbeReturnsItsConstant(t *testing.T) {
	for _, constant := range []bool{true, false} {
		if p := probeOf(t, config.Probe{Type: config.ProbeNoop, Constant: constant}, io.Discard); p.passes() != constant {
			t.Errorf("%v, but passes is %t", p, p.passes())
		}
	}
}
