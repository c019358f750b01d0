package sitemetrics

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mongo-processor/internal/observe/logging"
)

const topic = "backbeat-metrics"

// newPublisher returns a publisher whose client also consumes the topic.
func newPublisher(t *testing.T, log io.Writer) (*Publisher, *kfake.Cluster) {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topic))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics(topic))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return New(client, topic, logging.New(log, slog.LevelInfo)), cluster
}

// start runs p in the background; stop returns once Run has.
func start(t *testing.T, p *Publisher) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		p.Run(ctx)
	}()
	return func() {
		cancel()
		<-done
	}
}

// wantRecords reads the next records, checks their form, and compares their ops by site.
func wantRecords(t *testing.T, p *Publisher, want map[string]int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	got := map[string]int{}
	for len(got) < len(want) && ctx.Err() == nil {
		for _, record := range p.client.PollFetches(ctx).Records() {
			var r report
			if err := json.Unmarshal(record.Value, &r); err != nil {
				t.Fatal(err)
			}
			form := fmt.Sprintf(`{"timestamp":%d,"ops":%d,"extension":"ingestion","type":"completed","site":%q}`, r.Timestamp, r.Ops, r.Site)
			if string(record.Value) != form || record.Key != nil || time.Since(time.UnixMilli(r.Timestamp)).Abs() > time.Minute {
				t.Errorf("got key %q and value %s", record.Key, record.Value)
			}
			got[r.Site] += r.Ops
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEachLocationThatHadEntriesGetsOneRecordARound(t *testing.T) {
	p, _ := newPublisher(t, io.Discard)
	p.interval = 10 * time.Millisecond
	p.Completed("paris", 2)
	p.Completed("paris", 3)
	p.Completed(`"oslo"`, 1)
	p.Completed("idle", 0)
	p.Completed("", 4)
	defer start(t, p)()
	wantRecords(t, p, map[string]int{"paris": 5, `"oslo"`: 1})
	p.Completed("paris", 7)
	wantRecords(t, p, map[string]int{"paris": 7})
}

func TestTheLastCountsArePublishedAtShutdown(t *testing.T) {
	p, _ := newPublisher(t, io.Discard)
	stop := start(t, p)
	p.Completed("paris", 2)
	stop()
	if sending, kept := p.undelivered(); sending+kept > 0 {
		t.Errorf("Run returned with %d ops on their way and %d kept", sending, kept)
	}
	wantRecords(t, p, map[string]int{"paris": 2})
}

func TestRefusedCountsGoIntoTheNextRecord(t *testing.T) {
	var log strings.Builder
	p, cluster := newPublisher(t, &log)
	p.interval = 10 * time.Millisecond
	cluster.ControlKey(int16(kmsg.Produce), func(r kmsg.Request) (kmsg.Response, error, bool) {
		p.Completed("paris", 3)
		request := r.(*kmsg.ProduceRequest)
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		response.Topics = []kmsg.ProduceResponseTopic{{
			Topic: topic, TopicID: request.Topics[0].TopicID,
			Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: kerr.TopicAuthorizationFailed.Code}},
		}}
		return response, nil, true
	})
	p.Completed("paris", 2)
	stop := start(t, p)
	wantRecords(t, p, map[string]int{"paris": 5})
	stop()
	if !strings.Contains(log.String(), "cannot publish") || !strings.Contains(log.String(), "again") {
		t.Errorf("logged %s", &log)
	}
}

func TestShutdownDoesNotWaitForAKafkaThatNeverAnswers(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	p, cluster := newPublisher(t, &log)
	cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		return nil, nil, true
	})
	p.Completed("paris", 2)
	start(t, p)()
	if !strings.Contains(log.String(), "did not reach") || !strings.Contains(log.String(), `"ops":2`) {
		t.Errorf("logged %s", &log)
	}
}
