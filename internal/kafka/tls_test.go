package kafka_test

import (
	"crypto/tls"
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/config"
	"mongo-processor/internal/kafka"
	"mongo-processor/internal/lab/testenv"
)

func TestEachRelaxationOfTLSGivesUpOnlyItsOwnCheck(t *testing.T) {
	ours, strangers := testenv.NewCertificates(t), testenv.NewCertificates(t)
	hosts := startBroker(t, kfake.TLS(ours.ServerConfig())).ListenAddrs()
	// The broker is on loopback, under a name that its certificate does not list.
	misnamed := func(security config.KafkaSecurity) error {
		k := settings(security, hosts...)
		tlsConfig := connect(t, kafka.NewConsumer, k).OptValue(kgo.DialTLSConfig).(*tls.Config).Clone()
		tlsConfig.ServerName = "elsewhere.invalid"
		_, err := kafka.Topic(t.Context(), connect(t, kafka.NewConsumer, k, kgo.DialTLSConfig(tlsConfig)), topic)
		return err
	}
	err := misnamed(config.KafkaSecurity{TLS: true, CAFile: ours.CAFile})
	if !errors.Is(err, kafka.ErrRefused) || !strings.Contains(err.Error(), "ssl.endpoint.identification.algorithm") {
		t.Errorf("another host's certificate gives %v", err)
	}
	for _, security := range []config.KafkaSecurity{
		{TLS: true, CAFile: ours.CAFile, AnyHostName: true},
		{TLS: true, CAFile: strangers.CAFile, AnyCertificate: true},
		{TLS: true, AnyHostName: true, AnyCertificate: true},
	} {
		if err := misnamed(security); err != nil {
			t.Errorf("%+v: %v", security, err)
		}
	}
	failsWith(t, settings(config.KafkaSecurity{TLS: true, CAFile: strangers.CAFile, AnyHostName: true}, hosts...), topic, kafka.ErrRefused, "not trusted")
}
