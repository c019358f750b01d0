// Package kafka turns the configuration into franz-go options, and says plainly
// why a topic cannot be used.
package kafka

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"mongo-processor/config"
)

const (
	// dialTimeout leaves Topic time to try another seed after one that is silent.
	dialTimeout = 3 * time.Second
	// defaultMaxWrite is franz-go's limit on a request, which must hold a batch.
	defaultMaxWrite = 100 << 20
	// requestOverhead is room for what surrounds one batch in a request.
	requestOverhead = 1 << 10
)

// ConsumerOptions returns how to connect with the consumer's identity. It has
// no group options, so it also serves admin clients.
func ConsumerOptions(k config.Kafka) ([]kgo.Opt, error) {
	opts, err := connectionOptions(k, k.Consumer)
	if err != nil {
		return nil, err
	}
	opts = append(opts, kgo.MaxDecompressBatchBytes(MaxBatchBytes))
	if k.Site != "" {
		opts = append(opts, kgo.Rack(k.Site))
	}
	return opts, nil
}

// CheckFiles reads both clients' certificates and keys, without touching the network.
func CheckFiles(k config.Kafka) error {
	if _, err := ConsumerOptions(k); err != nil {
		return err
	}
	_, err := ProducerOptions(k)
	return err
}

// GroupOptions returns what a member of the group adds to ConsumerOptions.
func GroupOptions(k config.Kafka) []kgo.Opt {
	var opts []kgo.Opt
	if k.Consumer.SessionTimeout > 0 {
		opts = append(opts, kgo.SessionTimeout(k.Consumer.SessionTimeout))
	}
	if k.Consumer.HeartbeatInterval > 0 {
		opts = append(opts, kgo.HeartbeatInterval(k.Consumer.HeartbeatInterval))
	}
	if k.Consumer.InstanceID != "" {
		opts = append(opts, kgo.InstanceID(k.Consumer.InstanceID))
	}
	return opts
}

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// ProducerOptions returns all the options of a client that produces.
func ProducerOptions(k config.Kafka) ([]kgo.Opt, error) {
	opts, err := connectionOptions(k, k.Producer)
	if err != nil {
		return nil, err
	}
	codec, ok := codecs[k.Compression]
	if !ok {
		return nil, fmt.Errorf("unknown Kafka compression %q", k.Compression)
	}
	opts = append(opts,
		kgo.ProducerBatchCompression(codec),
		kgo.ProducerBatchMaxBytes(k.MaxRequestSize),
		kgo.BrokerMaxWriteBytes(max(defaultMaxWrite, k.MaxRequestSize+requestOverhead)),
	)
	// Kafka offers idempotence only when all replicas acknowledge.
	switch k.RequiredAcks {
	case 0:
		return append(opts, kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite()), nil
	case 1:
		return append(opts, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite()), nil
	default:
		return append(opts, kgo.RequiredAcks(kgo.AllISRAcks())), nil
	}
}

func connectionOptions(k config.Kafka, client config.KafkaClient) ([]kgo.Opt, error) {
	// With no seeds, franz-go would dial a default address.
	if len(k.Hosts) == 0 {
		return nil, errors.New("no Kafka hosts are configured")
	}
	opts := []kgo.Opt{kgo.SeedBrokers(k.Hosts...), kgo.DialTimeout(dialTimeout)}
	if client.ClientID != "" {
		opts = append(opts, kgo.ClientID(client.ClientID))
	}
	if client.Security.TLS {
		tlsConfig, err := loadTLS(client.Security)
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.DialTLSConfig(tlsConfig))
	}
	if client.Security.Mechanism != "" {
		mechanism, err := saslMechanism(client.Security)
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.SASL(&watchedMechanism{Mechanism: mechanism, user: client.Security.Username}))
	}
	return opts, nil
}

func saslMechanism(security config.KafkaSecurity) (sasl.Mechanism, error) {
	user, password := security.Username, string(security.Password)
	switch security.Mechanism {
	case "PLAIN":
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case "SCRAM-SHA-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism(), nil
	case "SCRAM-SHA-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism(), nil
	default:
		return nil, fmt.Errorf("unknown SASL mechanism %q", security.Mechanism)
	}
}
