package feedback

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/store/sink"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	patience  = time.Minute
	testLease = 2 * time.Second
	consumed  = "entries"
)

// newOutbox returns an outbox that holds so many nacks.
func newOutbox(t *testing.T, nacks int) *Outbox {
	t.Helper()
	outbox := NewOutbox(&sink.Sink{DB: testenv.MongoDB(t).DB})
	var answers Answers
	for offset := range int64(nacks) {
		answers.Nack(&kgo.Record{Topic: consumed, Offset: offset, Value: []byte("bad")}, "a cause")
	}
	if err := outbox.Add(t.Context(), &answers); err != nil {
		t.Fatal(err)
	}
	return outbox
}

func newTestRelay(t *testing.T, outbox *Outbox, topic *testenv.Topic) *Relay {
	relay := NewRelay(outbox, topic.NewClient(t), consumed, topic.Name, 1<<20, slog.New(slog.DiscardHandler))
	relay.lease = testLease
	return relay
}

func TestTwoRelaysAndABrokerSlowerThanTheLeaseSendNothingTwice(t *testing.T) {
	t.Parallel()
	const nacks = answersPerClaim + 10
	outbox, topic := newOutbox(t, nacks), testenv.FakeKafka(t, 1)
	var slowed atomic.Bool
	topic.Cluster.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		if !slowed.Swap(true) {
			topic.Cluster.SleepControl(func() { time.Sleep(2 * testLease) })
		}
		return nil, nil, false
	})
	ctx, stop := context.WithCancel(t.Context())
	var relays sync.WaitGroup
	for range 2 {
		relay := newTestRelay(t, outbox, topic)
		relays.Go(func() { relay.Run(ctx) })
	}
	testenv.Eventually(t, patience, "an empty outbox", func() bool {
		left, err := outbox.Count(ctx, consumed)
		return err == nil && left == 0
	})
	stop()
	relays.Wait()
	if sent := topic.EndOffsets(t)[0]; sent != nacks {
		t.Errorf("%d records were sent for %d answers", sent, nacks)
	}
}

func TestARelayThatCannotRenewStopsBeforeItsLeaseEnds(t *testing.T) {
	t.Parallel()
	outbox, topic := newOutbox(t, 1), testenv.FakeKafka(t, 1)
	began := time.Now()
	claimed, err := outbox.claim(t.Context(), consumed, 1, 1, testLease)
	if err != nil {
		t.Fatal(err)
	}
	// Its renewals go to a database that does not have the answer.
	relay := newTestRelay(t, NewOutbox(&sink.Sink{DB: testenv.MongoDB(t).DB}), topic)
	leased, stop := relay.keep(t.Context(), claimed, began)
	defer stop()
	select {
	case <-leased.Done():
	case <-time.After(time.Until(began.Add(testLease))):
		t.Fatal("it would still send when the lease ended")
	}
	if err := relay.send(leased, claimed.answers); err == nil || topic.EndOffsets(t)[0] > 0 {
		t.Errorf("it sent without a lease; the error is %v", err)
	}
}

func TestAClaimIsBoundedAndExclusive(t *testing.T) {
	t.Parallel()
	outbox := newOutbox(t, 6)
	for _, c := range []struct{ maxAnswers, maxBytes, want int }{{2, 100, 2}, {10, 1, 1}, {10, 100, 3}, {10, 100, 0}} {
		claimed, err := outbox.claim(t.Context(), consumed, c.maxAnswers, c.maxBytes, patience)
		if err != nil || len(claimed.answers) != c.want {
			t.Fatalf("%+v: claimed %+v, error %v", c, claimed, err)
		}
	}
}
