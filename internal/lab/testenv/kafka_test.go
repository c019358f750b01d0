package testenv

import (
	"crypto/tls"
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

func wantOffsets(t *testing.T, got, want map[int32]int64) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Fatalf("offsets are %v, want %v", got, want)
	}
}

func TestRecordsGoToThePartitionAndTopicThatTheyName(t *testing.T) {
	topic := Kafka(t, 3)
	other := topic.NewTopic(t, 1)
	topic.ProduceValues(t, 2, []byte("a"), make([]byte, 17<<20))
	other.Produce(t, &kgo.Record{Value: []byte("b")})
	wantOffsets(t, topic.EndOffsets(t), map[int32]int64{0: 0, 1: 0, 2: 2})
	wantOffsets(t, other.EndOffsets(t), map[int32]int64{0: 1})
}

func TestAGroupCanBeMovedAndWatched(t *testing.T) {
	topic := Kafka(t, 2)
	topic.ProduceValues(t, 1, []byte("skipped"), []byte("read"))
	wantOffsets(t, topic.GroupOffsets(t), nil)
	topic.CommitOffsets(t, map[int32]int64{1: 1})
	wantOffsets(t, topic.GroupOffsets(t), map[int32]int64{1: 1})

	consumer := topic.NewClient(t, kgo.ConsumerGroup(topic.Group), kgo.ConsumeTopics(topic.Name), kgo.SessionTimeout(6*time.Second))
	topic.WaitForMembers(t, time.Minute, 1)
	records := consumer.PollFetches(t.Context()).Records()
	if len(records) != 1 || string(records[0].Value) != "read" {
		t.Fatalf("got %v, want the second record", records)
	}
	must(t, "commit", consumer.CommitRecords(t.Context(), records...))
	topic.WaitForCommit(t, time.Minute)
	consumer.Close()
	topic.WaitForMembers(t, time.Minute, 0)
}

func TestConsumeSkipsAbortedTransactions(t *testing.T) {
	topic := Kafka(t, 1)
	producer := topic.NewClient(t, kgo.TransactionalID(topic.Name))
	transact := func(value string, end kgo.TransactionEndTry) {
		must(t, "begin", producer.BeginTransaction())
		must(t, "produce", producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
		must(t, "end", producer.EndTransaction(t.Context(), end))
	}
	transact("aborted", kgo.TryAbort)
	transact("committed", kgo.TryCommit)
	if records := topic.Consume(t, 1); len(records) != 1 || string(records[0].Value) != "committed" {
		t.Errorf("got %v, want only the committed record", records)
	}
}

func TestCertificatesServeMutualTLS(t *testing.T) {
	certificates := NewCertificates(t)
	server := certificates.ServerConfig()
	server.ClientAuth = tls.RequireAndVerifyClientCert
	topic := SecuredFakeKafka(t, 1, []kgo.Opt{kgo.DialTLSConfig(certificates.ClientConfig())}, kfake.TLS(server))
	topic.ProduceValues(t, 0, []byte("a"))
	wantOffsets(t, topic.EndOffsets(t), map[int32]int64{0: 1})

	if conn, err := tls.Dial("tcp", topic.Brokers[0], NewCertificates(t).ClientConfig()); err == nil {
		_ = conn.Close()
		t.Error("a client of another authority trusted the server")
	}
}
