package config

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestNoWayOfPrintingAConfigurationShowsASecret(t *testing.T) {
	for _, block := range []string{
		`{replicaSetHosts: "db:1", authCredentials: {username: writer, password: hunter2}}`,
		`{uri: "mongodb://writer:hunter2@db:1/?tls=true&tlsCertificateKeyFilePassword=hunter2"}`,
	} {
		cfg := mustLoad(t, patched(t, `
kafka:
  consumerParams: {security.protocol: sasl_ssl, sasl.mechanism: PLAIN, sasl.username: reader, sasl.password: hunter2, other: hunter2}
extensions:
  mongoProcessor:
    mongodb: `+block+`
    circuitBreaker:
      probes: [{type: prometheusQuery, query: up, threshold: 2, prometheus: {endpoint: "http://u:hunter2@prometheus:9090"}}]
`))
		var out bytes.Buffer
		if err := cfg.Describe(&out); err != nil {
			t.Fatal(err)
		}
		for _, shown := range []string{"db:1", "writer", "SASL PLAIN as reader", "up below 2, from prometheus:9090"} {
			contains(t, out.String(), shown)
		}

		fmt.Fprintf(&out, "%v %+v %#v", cfg, cfg, cfg)
		if err := json.NewEncoder(&out).Encode(cfg); err != nil {
			t.Fatal(err)
		}
		for _, handler := range []slog.Handler{slog.NewJSONHandler(&out, nil), slog.NewTextHandler(&out, nil)} {
			slog.New(handler).Info("start", "config", cfg, "password", cfg.Kafka.Consumer.Security.Password)
		}
		if strings.Contains(out.String(), secret) {
			t.Errorf("a secret is shown:\n%s", &out)
		}
	}
}
