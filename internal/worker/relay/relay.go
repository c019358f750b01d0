// Package relay sends the outbox's answers to the feedback topic.
package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/kafka"
	"mongo-processor/internal/observe/logging"
	"mongo-processor/internal/store/outbox"
	"mongo-processor/internal/store/sink"
)

const (
	// A lease is bounded so that a crash repeats, and a relay holds, little.
	answersPerLease = 500
	bytesPerLease   = 4 << 20
	// defaultLease is how long a dead relay's answers wait for the next.
	defaultLease = 10 * time.Second
	// idlePoll finds the answers of other processes, and leases that have run out.
	idlePoll = 500 * time.Millisecond
	// checkEvery is how often the topic is looked for.
	checkEvery = 2 * time.Second
	// finishWithin is how long a relay that is stopped waits for what it has sent.
	finishWithin = 2 * time.Second
	// recordOverhead is room for Kafka's framing, and minRecord the least that a cut aims for.
	recordOverhead = 1 << 10
	minRecord      = 512
)

// Relay sends one topic's answers from the outbox to the feedback topic. Any
// number may run at once.
type Relay struct {
	outbox   *outbox.Outbox
	client   *kgo.Client
	from, to string
	lease    time.Duration
	// limit is the most that is sent at once. It falls if the broker's own is lower.
	limit int

	wake      chan struct{}
	reachable atomic.Bool
	checked   time.Time
	topicID   [16]byte
	failures  *logging.Throttle
	// sent are answers that Kafka has and the outbox has yet to forget.
	sent []bson.ObjectID
}

// New returns a relay of the answers to topic from. The client must produce.
func New(box *outbox.Outbox, client *kgo.Client, from, to string, maxRequestSize int, log *slog.Logger) *Relay {
	return &Relay{
		outbox: box, client: client, from: from, to: to, lease: defaultLease,
		limit: max(maxRequestSize-recordOverhead, maxRequestSize/2), wake: make(chan struct{}, 1),
		failures: logging.NewThrottle(log.With("feedbackTopic", to), slog.LevelError),
	}
}

// Wake tells the relay that there are new answers.
func (r *Relay) Wake() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Reachable reports whether answers are getting through, as far as is known.
func (r *Relay) Reachable() bool { return r.reachable.Load() }

// Run relays until ctx ends. If Kafka is silent on a record in flight, it
// returns only once the client is closed.
func (r *Relay) Run(ctx context.Context) {
	// Work under way outlasts ctx a little: an answer abandoned in flight is sent twice.
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(finishWithin, cancel) })()

	for ctx.Err() == nil {
		wake := r.wake
		count, err := r.relay(ctx, work)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			r.fail(err)
			wake = nil
		default:
			r.reachable.Store(true)
			r.failures.Recovered("the feedback topic is being written again")
			if count > 0 {
				continue
			}
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-time.After(idlePoll):
		}
	}
}

func (r *Relay) fail(err error) {
	r.reachable.Store(false)
	r.failures.Failed("cannot write to the feedback topic; answers wait in the outbox", "error", sink.Cause(err))
}

// relay sends one lease, and returns how many answers it held.
func (r *Relay) relay(ctx, work context.Context) (int, error) {
	if err := r.forgetSent(work); err != nil {
		return 0, err
	}
	if !r.Reachable() || time.Since(r.checked) > checkEvery {
		if err := r.checkTopic(ctx); err != nil {
			return 0, err
		}
	}
	var taken *outbox.Lease
	began := time.Now()
	err := sink.Within(ctx, r.lease/2, func(ctx context.Context) (err error) {
		taken, err = r.outbox.Take(ctx, r.from, answersPerLease, bytesPerLease, r.lease)
		return err
	})
	if err != nil || len(taken.Answers) == 0 {
		return 0, err
	}

	leased, stop := r.keep(work, taken, began)
	err = r.send(leased, taken.Answers)
	err = errors.Join(err, r.forgetSent(work))
	stop()
	if err != nil {
		// Kafka has refused the rest for certain, so they need not wait out the lease.
		_ = sink.Within(work, finishWithin, func(ctx context.Context) error {
			if len(r.sent) > 0 {
				return nil
			}
			_, err := r.outbox.Extend(ctx, taken, 0)
			return err
		})
	}
	return len(taken.Answers), err
}

func (r *Relay) checkTopic(ctx context.Context) error {
	topic, err := kafka.Topic(ctx, r.client, r.to)
	if err != nil {
		return err
	}
	if !r.checked.IsZero() && topic.ID != r.topicID {
		// The client would go on addressing the topic that was deleted.
		r.client.PurgeTopicsFromClient(r.to)
	}
	r.checked, r.topicID = time.Now(), topic.ID
	return nil
}

// keep renews a lease until stop, however slow the broker is. If it cannot, the
// context ends before the lease does, and so before anyone else may send.
func (r *Relay) keep(ctx context.Context, l *outbox.Lease, began time.Time) (leased context.Context, stop func()) {
	leased, lose := context.WithCancelCause(ctx)
	safe := r.lease * 3 / 4
	deadline := time.AfterFunc(time.Until(began.Add(safe)), func() { lose(errors.New("the lease on the answers could not be renewed")) })
	done := make(chan struct{})
	go func() {
		defer close(done)
		ticker := time.NewTicker(r.lease / 4)
		defer ticker.Stop()
		for {
			select {
			case <-leased.Done():
				return
			case <-ticker.C:
			}
			asked := time.Now()
			if ours, err := r.outbox.Extend(leased, l, r.lease); err == nil && ours {
				deadline.Reset(time.Until(asked.Add(safe)))
			}
			if waited := time.Since(began); waited > r.lease/2 {
				r.fail(fmt.Errorf("no acknowledgement from Kafka after %v", waited.Round(time.Second)))
			}
		}
	}()
	return leased, func() {
		lose(nil)
		<-done
		deadline.Stop()
	}
}

// send produces the answers, no more than the limit at a time, and notes those acknowledged.
func (r *Relay) send(ctx context.Context, answers []*outbox.Answer) error {
	// splits counts the further parts of an ack that Kafka has yet to acknowledge.
	splits := map[bson.ObjectID]int{}
	for len(answers) > 0 {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		carried := map[*kgo.Record]*outbox.Answer{}
		var records []*kgo.Record
		size := 0
		for next := 0; next < len(answers); next = len(records) {
			a := answers[next]
			value, err := a.Encode(r.limit)
			if err != nil {
				return fmt.Errorf("encode an answer: %w", err)
			}
			if len(value) > r.limit && len(a.Offsets) > 1 {
				first, second := a.Halves()
				answers = slices.Concat(answers[:next], []*outbox.Answer{first, second}, answers[next+1:])
				splits[a.ID]++
				continue
			}
			if size+len(value) > r.limit && len(records) > 0 {
				break
			}
			record := &kgo.Record{Topic: r.to, Value: value}
			records, carried[record], size = append(records, record), a, size+len(value)
		}
		// This returns once Kafka has said what became of each record: an idempotent
		// producer keeps trying one that is in flight, until it is closed.
		results := r.client.ProduceSync(ctx, records...)
		var refused []*outbox.Answer
		for _, result := range results {
			switch a := carried[result.Record]; {
			case result.Err != nil:
				refused = append(refused, a)
			case splits[a.ID] > 0:
				splits[a.ID]--
			default:
				r.sent = append(r.sent, a.ID)
			}
		}
		if err := results.FirstErr(); err != nil {
			tooLarge := errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
			if !tooLarge || r.limit <= minRecord {
				return fmt.Errorf("send answers: %w", err)
			}
			r.limit = max(minRecord, min(r.limit, size)/2)
		}
		answers = append(refused, answers[len(records):]...)
	}
	return nil
}

func (r *Relay) forgetSent(ctx context.Context) error {
	err := sink.Within(ctx, r.lease/2, func(ctx context.Context) error { return r.outbox.Remove(ctx, r.sent) })
	if err == nil {
		r.sent = nil
	}
	return err
}
