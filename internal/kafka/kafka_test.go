package kafka_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mongo-processor/config"
	"mongo-processor/internal/kafka"
	"mongo-processor/internal/lab/testenv"
)

const (
	topic    = "entries"
	password = "hunter2"
)

var mechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}

func startBroker(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1), kfake.SeedTopics(3, topic))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return cluster
}

func settings(security config.KafkaSecurity, hosts ...string) config.Kafka {
	k := config.Default().Kafka
	k.Hosts, k.Consumer.Security, k.Producer.Security = hosts, security, security
	return k
}

func connect(t *testing.T, newClient func(config.Kafka, ...kgo.Opt) (*kgo.Client, error), k config.Kafka, more ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := newClient(k, more...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// roundTrip produces a record and consumes it as a member of a group.
func roundTrip(t *testing.T, k config.Kafka) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	record := &kgo.Record{Topic: topic, Value: []byte("entry")}
	if err := connect(t, kafka.NewProducer, k).ProduceSync(ctx, record).FirstErr(); err != nil {
		t.Fatal(err)
	}
	consumer := connect(t, kafka.NewConsumer, k,
		append(kafka.GroupOptions(k), kgo.ConsumerGroup("workers"), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(50*time.Millisecond))...)
	info, err := kafka.Topic(ctx, consumer, topic)
	if err != nil || info.ID == [16]byte{} || !slices.Equal(info.Partitions, []int32{0, 1, 2}) {
		t.Fatalf("got %v, %v", info, err)
	}
	fetches := consumer.PollFetches(ctx)
	if records := fetches.Records(); len(records) != 1 || string(records[0].Value) != "entry" {
		t.Fatalf("got %v, %v", records, fetches.Err())
	}
}

// failsWith checks Topic's error. A nil kind is an outage.
func failsWith(t *testing.T, k config.Kafka, name string, kind error, says string) {
	t.Helper()
	_, err := kafka.Topic(t.Context(), connect(t, kafka.NewConsumer, k), name)
	if err == nil {
		t.Fatal("it succeeded")
	}
	for _, sentinel := range []error{kafka.ErrRefused, kafka.ErrNoTopic} {
		if errors.Is(err, sentinel) != errors.Is(kind, sentinel) {
			t.Errorf("got %v, want the kind %v", err, kind)
		}
	}
	text := err.Error()
	if !strings.Contains(text, says) || !strings.Contains(text, k.Hosts[0]) || strings.Contains(text, password) || strings.Contains(text, "\n") {
		t.Errorf("got %q, want one line with the host and %q, and no password", text, says)
	}
}

func TestEveryCompressionAndAcksSettingDelivers(t *testing.T) {
	for compression, acks := range map[string]int{"zstd": -1, "gzip": 1, "snappy": 0, "lz4": -1, "none": 1} {
		t.Run(compression, func(t *testing.T) {
			k := settings(config.KafkaSecurity{}, startBroker(t).ListenAddrs()...)
			k.Compression, k.RequiredAcks = compression, acks
			roundTrip(t, k)
		})
	}
}

func TestTheGroupSettingsReachTheBroker(t *testing.T) {
	cluster := startBroker(t)
	joins := make(chan *kmsg.JoinGroupRequest, 1)
	cluster.ControlKey(kmsg.JoinGroup.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.DropControl()
		joins <- request.(*kmsg.JoinGroupRequest)
		return nil, nil, false
	})
	k := settings(config.KafkaSecurity{}, cluster.ListenAddrs()...)
	k.Consumer.InstanceID, k.Consumer.SessionTimeout = "worker-0", 12*time.Second
	roundTrip(t, k)
	if join := <-joins; join.SessionTimeoutMillis != 12000 || join.InstanceID == nil || *join.InstanceID != "worker-0" {
		t.Errorf("got %+v", join)
	}
}

func TestARecordPastTheRequestSizeIsRefused(t *testing.T) {
	k := settings(config.KafkaSecurity{}, startBroker(t).ListenAddrs()...)
	k.MaxRequestSize = 1000
	err := connect(t, kafka.NewProducer, k).ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: make([]byte, 2000)}).FirstErr()
	if !errors.Is(err, kerr.MessageTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestEachSASLMechanismLogsInOverTLSAndRefusesAWrongPassword(t *testing.T) {
	certificates := testenv.NewCertificates(t)
	for _, mechanism := range mechanisms {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			hosts := startBroker(t, kfake.TLS(certificates.ServerConfig()), kfake.EnableSASL(), kfake.Superuser(mechanism, "reader", password)).ListenAddrs()
			security := config.KafkaSecurity{TLS: true, CAFile: certificates.CAFile, Mechanism: mechanism, Username: "reader", Password: password}
			roundTrip(t, settings(security, hosts...))
			security.Password += "-wrong"
			failsWith(t, settings(security, hosts...), topic, kafka.ErrRefused, `credentials of user "reader"`)
		})
	}
}

// kfake hangs up on a wrong password, where Apache Kafka answers with this code.
func TestALoginRejectedWithAnErrorCodeIsRefused(t *testing.T) {
	cluster := startBroker(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "reader", password))
	cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		return response, nil, true
	})
	security := config.KafkaSecurity{Mechanism: "PLAIN", Username: "reader", Password: password}
	failsWith(t, settings(security, cluster.ListenAddrs()...), topic, kafka.ErrRefused, "were rejected")
}

func TestALoginThatIsNeededButNotConfiguredIsNamed(t *testing.T) {
	hosts := startBroker(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "reader", password)).ListenAddrs()
	failsWith(t, settings(config.KafkaSecurity{}, hosts...), topic, nil, "security.protocol")
}

func TestAMissingACLIsRefused(t *testing.T) {
	hosts := startBroker(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.User("PLAIN", "reader", password)).ListenAddrs()
	security := config.KafkaSecurity{Mechanism: "PLAIN", Username: "reader", Password: password}
	failsWith(t, settings(security, hosts...), topic, kafka.ErrRefused, "no ACL")
}

func TestCertificatesAreCheckedBothWays(t *testing.T) {
	ours, strangers := testenv.NewCertificates(t), testenv.NewCertificates(t)
	server := ours.ServerConfig()
	server.ClientAuth = tls.RequireAndVerifyClientCert
	hosts := startBroker(t, kfake.TLS(server)).ListenAddrs()
	with := func(ca, certificate, key string) config.Kafka {
		return settings(config.KafkaSecurity{TLS: true, CAFile: ca, CertificateFile: certificate, KeyFile: key}, hosts...)
	}
	roundTrip(t, with(filepath.Dir(ours.CAFile), ours.ClientCertFile, ours.ClientKeyFile))
	failsWith(t, with(strangers.CAFile, ours.ClientCertFile, ours.ClientKeyFile), topic, kafka.ErrRefused, "not trusted")
	failsWith(t, with("", ours.ClientCertFile, ours.ClientKeyFile), topic, kafka.ErrRefused, "not trusted")
	failsWith(t, with(ours.CAFile, strangers.ClientCertFile, strangers.ClientKeyFile), topic, kafka.ErrRefused, "ssl.certificate.location")
	failsWith(t, with(ours.CAFile, "", ""), topic, kafka.ErrRefused, "ssl.certificate.location")
	failsWith(t, settings(config.KafkaSecurity{}, hosts...), topic, nil, "security.protocol")
}

func TestUnusableCertificateFilesAreNamed(t *testing.T) {
	c := testenv.NewCertificates(t)
	for want, security := range map[string]config.KafkaSecurity{
		"holds no PEM certificate": {TLS: true, CAFile: c.ClientKeyFile},
		"does not match":           {TLS: true, CertificateFile: c.ClientCertFile, KeyFile: c.ServerKeyFile},
	} {
		if _, err := kafka.NewConsumer(settings(security, "127.0.0.1:1")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAMissingTopicIsNamedAndNeverCreated(t *testing.T) {
	cluster := startBroker(t, kfake.AllowAutoTopicCreation())
	failsWith(t, settings(config.KafkaSecurity{}, cluster.ListenAddrs()...), "absent", kafka.ErrNoTopic, `"absent"`)
	if cluster.TopicInfo("absent") != nil {
		t.Error("the topic was created")
	}
}

func TestAStoppedBrokerIsAnOutage(t *testing.T) {
	cluster := startBroker(t)
	hosts := cluster.ListenAddrs()
	cluster.Close()
	failsWith(t, settings(config.KafkaSecurity{}, hosts...), topic, nil, "cannot reach")
}

func TestASilentSeedIsAnOutageOnlyIfItIsTheOnlyOne(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = silent.Close() }()
	failsWith(t, settings(config.KafkaSecurity{}, silent.Addr().String()), topic, nil, "no answer within 5s")

	k := settings(config.KafkaSecurity{}, silent.Addr().String(), startBroker(t).ListenAddrs()[0])
	if _, err := kafka.Topic(t.Context(), connect(t, kafka.NewConsumer, k), topic); err != nil {
		t.Error(err)
	}
}

func TestASeedThatAnswersTellsMoreThanOneThatIsStopped(t *testing.T) {
	needsLogin := startBroker(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "reader", password))
	stopped := startBroker(t)
	hosts := append(stopped.ListenAddrs(), needsLogin.ListenAddrs()...)
	stopped.Close()
	failsWith(t, settings(config.KafkaSecurity{}, hosts...), topic, nil, "security.protocol")
}

func TestAMechanismThatTheBrokerLacksIsRefused(t *testing.T) {
	cluster := startBroker(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "reader", password))
	cluster.ControlKey(kmsg.SASLHandshake.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLHandshakeResponse)
		response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return response, nil, true
	})
	security := config.KafkaSecurity{Mechanism: "PLAIN", Username: "reader", Password: password}
	failsWith(t, settings(security, cluster.ListenAddrs()...), topic, kafka.ErrRefused, "check sasl.mechanism")
}

func TestABudgetRefusesToDecompressOnceItIsSpentUntilTheNextPoll(t *testing.T) {
	const size = 13 << 20
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(make([]byte, size))
	_ = packer.Close()
	budget := kafka.NewBudget(connect(t, kafka.NewConsumer, settings(config.KafkaSecurity{}, startBroker(t).ListenAddrs()...)))
	for poll := range 2 {
		if out, err := budget.Decompress(packed.Bytes(), kgo.CodecGzip); err != nil || len(out) != size {
			t.Fatalf("poll %d: the first record batch gave %d bytes, %v", poll, len(out), err)
		}
		if _, err := budget.Decompress(packed.Bytes(), kgo.CodecGzip); !errors.Is(err, kafka.ErrOverBudget) {
			t.Errorf("poll %d: the second gave %v", poll, err)
		}
		budget.Reset()
	}
}
