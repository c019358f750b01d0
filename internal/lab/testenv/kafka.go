package testenv

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	brokersVariable = "TEST_KAFKA_BROKERS"

	// These match the broker of `make test-kafka`.
	minSessionTimeout = time.Second
	maxMessageBytes   = 32 << 20
)

// Topic is an empty topic and an unused consumer group that belong to one test.
type Topic struct {
	Brokers    []string
	Name       string
	Group      string
	Partitions int

	Client  *kgo.Client // produces to the partition that each record names
	Admin   *kadm.Client
	Cluster *kfake.Cluster // nil on real Kafka

	clientOptions []kgo.Opt
}

// Kafka returns a topic on the real Kafka in $TEST_KAFKA_BROKERS, or else on a kfake of its own.
func Kafka(t testing.TB, partitions int) *Topic {
	t.Helper()
	if os.Getenv(brokersVariable) != "" {
		return RealKafka(t, partitions)
	}
	return FakeKafka(t, partitions)
}

// RealKafka returns a topic on real Kafka, and skips the test if there is none.
func RealKafka(t testing.TB, partitions int) *Topic {
	t.Helper()
	brokers := os.Getenv(brokersVariable)
	if brokers == "" {
		t.Skip("needs real Kafka: run `make test-kafka`, or set " + brokersVariable)
	}
	k := connect(t, strings.Split(brokers, ","), nil).NewTopic(t, partitions)
	// A new broker sets up its coordinator only when it is first asked for.
	Eventually(t, requestTimeout, "Kafka's group coordinator", func() bool {
		_, err := k.Admin.FetchOffsets(requestContext(t), k.Group)
		return !kerr.IsRetriable(err)
	})
	return k
}

// FakeKafka returns a topic on a kfake of its own, which has one broker unless the options say otherwise.
func FakeKafka(t testing.TB, partitions int, opts ...kfake.Opt) *Topic {
	t.Helper()
	return SecuredFakeKafka(t, partitions, nil, opts...)
}

// SecuredFakeKafka is FakeKafka for a cluster with TLS or SASL: the topic's own
// clients connect with the given client options.
func SecuredFakeKafka(t testing.TB, partitions int, client []kgo.Opt, opts ...kfake.Opt) *Topic {
	t.Helper()
	defaults := []kfake.Opt{kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(minSessionTimeout)}
	cluster, err := kfake.NewCluster(slices.Concat(defaults, opts)...)
	must(t, "start kfake", err)
	t.Cleanup(cluster.Close)
	k := connect(t, cluster.ListenAddrs(), client)
	k.Cluster = cluster
	return k.NewTopic(t, partitions)
}

func connect(t testing.TB, brokers []string, opts []kgo.Opt) *Topic {
	t.Helper()
	k := &Topic{Brokers: brokers, clientOptions: opts}
	k.Client = k.NewClient(t)
	k.Admin = kadm.NewClient(k.Client)
	return k
}

// NewClient returns another client of the cluster, say a transactional producer.
// Like Client, it produces to the partition that each record names.
func (k *Topic) NewClient(t testing.TB, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	defaults := []kgo.Opt{
		kgo.SeedBrokers(k.Brokers...),
		kgo.DefaultProduceTopic(k.Name),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytes(maxMessageBytes),
		kgo.ProducerLinger(0),
		kgo.MetadataMinAge(pollInterval),
	}
	client, err := kgo.NewClient(slices.Concat(defaults, k.clientOptions, opts)...)
	must(t, "make a Kafka client", err)
	t.Cleanup(client.Close)
	return client
}

// NewTopic returns another topic, with another group, on the same cluster.
func (k *Topic) NewTopic(t testing.TB, partitions int) *Topic {
	t.Helper()
	topic := *k
	topic.Name, topic.Group, topic.Partitions = uniqueName("topic-"), uniqueName("group-"), partitions
	topic.CreateTopic(t, topic.Name, partitions)
	return &topic
}

// CreateTopic creates a topic of a given name, and waits until its partitions answer.
func (k *Topic) CreateTopic(t testing.TB, name string, partitions int) {
	t.Helper()
	ctx := requestContext(t)
	configs := map[string]*string{"max.message.bytes": new(strconv.Itoa(maxMessageBytes))}
	_, err := k.Admin.CreateTopic(ctx, int32(partitions), -1, configs, name)
	must(t, "create topic "+name, err)
	if k.Cluster == nil {
		t.Cleanup(func() {
			ctx := requestContext(t)
			_, _ = k.Admin.DeleteTopic(ctx, name) // The test may have deleted it.
		})
	}
	Eventually(t, requestTimeout, "the leaders of topic "+name, func() bool {
		offsets, err := k.Admin.ListEndOffsets(ctx, name)
		return err == nil && offsets.Error() == nil && len(offsets[name]) == partitions
	})
}

// Produce writes the records, each to the partition that it names, and fills in
// their offsets. A record without a topic goes to this one.
func (k *Topic) Produce(t testing.TB, records ...*kgo.Record) {
	t.Helper()
	ctx := requestContext(t)
	for _, record := range records {
		if record.Topic == "" {
			record.Topic = k.Name
		}
	}
	must(t, "produce", k.Client.ProduceSync(ctx, records...).FirstErr())
}

// ProduceValues writes records without keys to one partition.
func (k *Topic) ProduceValues(t testing.TB, partition int32, values ...[]byte) {
	t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Partition: partition, Value: value}
	}
	k.Produce(t, records...)
}

// Consume reads committed records from the topic's start, outside any group,
// until it has at least so many.
func (k *Topic) Consume(t testing.TB, count int) []*kgo.Record {
	t.Helper()
	ctx := requestContext(t)
	client := k.NewClient(t, kgo.ConsumeTopics(k.Name), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer client.Close()
	var records []*kgo.Record
	for len(records) < count {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("consume, after %d of %d records: %v", len(records), count, err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}

// EndOffsets is the offset that each partition's next record will get.
func (k *Topic) EndOffsets(t testing.TB) map[int32]int64 {
	t.Helper()
	listed, err := k.Admin.ListEndOffsets(requestContext(t), k.Name)
	must(t, "list end offsets", errors.Join(err, listed.Error()))
	offsets := map[int32]int64{}
	listed.Each(func(o kadm.ListedOffset) { offsets[o.Partition] = o.Offset })
	return offsets
}

// GroupOffsets is what the group has committed, for the partitions where it has.
func (k *Topic) GroupOffsets(t testing.TB) map[int32]int64 {
	t.Helper()
	offsets := map[int32]int64{}
	fetched, err := k.Admin.FetchOffsets(requestContext(t), k.Group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return offsets
	}
	must(t, "fetch the group's offsets", errors.Join(err, fetched.Error()))
	for partition, o := range fetched[k.Name] {
		if o.At >= 0 {
			offsets[partition] = o.At
		}
	}
	return offsets
}

// CommitOffsets moves the offsets of a group without members, as an operator's tool would.
func (k *Topic) CommitOffsets(t testing.TB, offsets map[int32]int64) {
	t.Helper()
	ctx := requestContext(t)
	var request kadm.Offsets
	for partition, offset := range offsets {
		request.AddOffset(k.Name, partition, offset, -1)
	}
	must(t, "commit the group's offsets", k.Admin.CommitAllOffsets(ctx, k.Group, request))
}

// WaitForCommit waits until the group has committed all that the topic holds now.
func (k *Topic) WaitForCommit(t testing.TB, timeout time.Duration) {
	t.Helper()
	ends := k.EndOffsets(t)
	Eventually(t, timeout, fmt.Sprintf("the group to commit offsets %v", ends), func() bool {
		committed := k.GroupOffsets(t)
		for partition, end := range ends {
			if committed[partition] < end {
				return false
			}
		}
		return true
	})
}

// WaitForMembers waits until the group is stable with so many members, or has none.
func (k *Topic) WaitForMembers(t testing.TB, timeout time.Duration, count int) {
	t.Helper()
	Eventually(t, timeout, fmt.Sprintf("a stable group of %d", count), func() bool {
		groups, err := k.Admin.DescribeGroups(requestContext(t), k.Group)
		group := groups[k.Group]
		if err != nil || (group.Err != nil && !errors.Is(group.Err, kerr.GroupIDNotFound)) {
			return false
		}
		return len(group.Members) == count && (count == 0 || group.State == "Stable")
	})
}
