package config

import (
	"strings"
	"testing"
)

func TestDescribeShowsTheSettingsThatLoosenASafeguard(t *testing.T) {
	cfg := Default()
	cfg.KeepACL, cfg.ProtectLocked, cfg.LegacyReplicationInfo = true, new(false), true
	cfg.Kafka.Consumer.Security = KafkaSecurity{TLS: true, AnyCertificate: true}
	cfg.Kafka.Producer.Security = KafkaSecurity{TLS: true, AnyHostName: true, CertificateFile: "client.crt"}
	cfg.CircuitBreaker.Probes = []Probe{{Type: ProbeNoop, Constant: true}}
	var out strings.Builder
	if err := cfg.Describe(&out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"keep ACLs true", "protect locked false", "replicationInfo legacy", "history off", "noop always true",
		"TLS trusting any certificate", "TLS trusting the system's authorities, for any host name, client certificate client.crt",
	} {
		contains(t, strings.Join(strings.Fields(out.String()), " "), want)
	}
}
