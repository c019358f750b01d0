package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"mongo-processor/internal/kafka"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/worker/position"
)

const (
	// The fetch limits count compressed bytes, and this JSON compresses some
	// twentyfold. These bring about a batch from each partition.
	fetchBytes          = 2 << 20
	fetchPartitionBytes = 128 << 10
	// recordsPerPoll leaves the rest of a fetch undecoded, at a third of the memory, until there is room.
	recordsPerPoll = 1000
	// fetchWait is how long a broker holds an empty fetch; a record ends the wait at once.
	fetchWait = 500 * time.Millisecond
	// leaveWithin bounds each farewell to Kafka, which an outage must not hold up.
	leaveWithin = 2 * time.Second
)

// errRejoin ends a membership so that the next assignment reconciles the positions.
var errRejoin = errors.New("the log is not as it was")

// member is one stay in the group.
type member struct {
	*Worker
	client *kgo.Client
	budget *decompressBudget
	// ctx ends with the stay, and end ends it with a reason.
	ctx context.Context
	end context.CancelCauseFunc

	joined atomic.Bool
	// refusedUntil, in Unix nanoseconds, outlasts the pause between two fetches that the topic's ACL refuses.
	refusedUntil atomic.Int64
	// assigned is how many partitions the group gave; assignment is set once they are claimed.
	assigned   atomic.Int32
	assignment atomic.Pointer[assignment]
	// changing makes the end of an assignment wait for its start, and for another end.
	changing sync.Mutex
}

// participate joins the group and works until there is a reason to leave, which it returns.
func (w *Worker) participate(ctx context.Context) error {
	m := &member{Worker: w, budget: newDecompressBudget()}
	m.ctx, m.end = context.WithCancelCause(ctx)
	defer m.end(nil)
	connection, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	if err := m.join(connection); err != nil {
		return err
	}
	w.member.Store(m)
	var watching sync.WaitGroup
	if w.untilCaughtUp {
		watching.Go(m.endWhenCaughtUp)
	}

	for m.ctx.Err() == nil {
		m.poll()
	}

	w.member.Store(nil)
	watching.Wait()
	m.release(true)
	reason := context.Cause(m.ctx)
	if ctx.Err() != nil {
		reason = ctx.Err()
	}
	m.leave(abandon, errors.Is(reason, sink.ErrHeld))
	return reason
}

func (m *member) join(connection context.Context) error {
	options, err := kafka.ConsumerOptions(m.cfg.Kafka)
	if err != nil {
		return err
	}
	options = append(options, kafka.GroupOptions(m.cfg.Kafka)...)
	// The callbacks can run before NewClient returns.
	m.changing.Lock()
	defer m.changing.Unlock()
	m.client, err = kgo.NewClient(append(options,
		kgo.WithContext(connection),
		kgo.ConsumerGroup(m.cfg.GroupID),
		kgo.ConsumeTopics(m.cfg.Topic),
		// Range is what Backbeat's librdkafka offers, so that both can be in one group.
		kgo.Balancers(kgo.RangeBalancer()),
		kgo.DisableAutoCommit(),
		// Rebalances wait only while a poll is queued, never for MongoDB.
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			m.assigned.Store(int32(len(assigned[m.cfg.Topic])))
			if m.assigned.Load() == 0 {
				m.writeHealth.note(m.ctx, nil) // no write is due that could show a recovery
			}
			m.joined.Store(true)
			m.everJoined.Store(true)
		}),
		kgo.AdjustFetchOffsetsFn(m.claim),
		kgo.OnPartitionsRevoked(func(context.Context, *kgo.Client, map[string][]int32) { m.release(true) }),
		kgo.OnPartitionsLost(func(context.Context, *kgo.Client, map[string][]int32) { m.release(false) }),
		// By default the client skips what retention has removed.
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// A transaction's marker takes an offset, so the log's end is never reached without it.
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(fetchPartitionBytes),
		kgo.FetchMaxWait(fetchWait),
		kgo.WithDecompressor(m.budget),
	)...)
	if err != nil {
		return fmt.Errorf("set up the Kafka consumer: %w", err)
	}
	return nil
}

// release ends the assignment, if there is one. The range balancer revokes all
// partitions at every rebalance, so there is never a part to keep.
func (m *member) release(commit bool) {
	m.changing.Lock()
	defer m.changing.Unlock()
	m.joined.Store(false)
	if a := m.assignment.Swap(nil); a != nil {
		a.stop(commit)
	}
}

// leave quits the group and closes the client, whose connections hangUp ends. A
// static member normally stays in the group, to get its partitions back after a
// restart; forGood makes it go too.
func (m *member) leave(hangUp func(), forGood bool) {
	ctx, cancel := context.WithTimeout(context.Background(), leaveWithin)
	defer cancel()
	// In mid-rebalance this waits for the join, which can take a session's timeout.
	stuck := m.client.LeaveGroupContext(ctx) != nil
	id, _ := m.client.GroupMetadata()
	hangUp()
	m.client.Close()

	var leaving kmsg.LeaveGroupRequestMember
	switch instance := m.cfg.Kafka.Consumer.InstanceID; {
	case instance != "" && forGood:
		leaving.InstanceID = &instance
	case instance == "" && stuck && id != "":
		leaving.MemberID = id // else the group would give it partitions
	default:
		return
	}
	ctx, cancel = context.WithTimeout(context.Background(), leaveWithin/2)
	defer cancel()
	request := kmsg.NewPtrLeaveGroupRequest()
	request.Group, request.MemberID, request.Members = m.cfg.GroupID, leaving.MemberID, []kmsg.LeaveGroupRequestMember{leaving}
	_, _ = request.RequestWith(ctx, m.admin) // if it fails, the session's timeout has the same effect
}

// poll waits for room, then moves what has been fetched into the queues.
func (m *member) poll() {
	if a := m.assignment.Load(); a != nil {
		a.queue.awaitRoom(m.ctx)
	}
	fetches := m.client.PollRecords(m.ctx, recordsPerPoll)
	m.budget.reset()
	// No rebalance can come between the poll and here, so the records are this assignment's.
	a := m.assignment.Load()
	var fault error
	failed := false
	fetches.EachError(func(_ string, partition int32, err error) {
		if errors.Is(err, errOverBudget) || m.ctx.Err() != nil {
			return
		}
		failed = true
		if err := m.sortFetchError(partition, err); fault == nil || errors.Is(err, position.ErrGap) {
			fault = err
		}
	})
	// After a loss the client reads on from where the log was cut back, which must not be applied.
	if a != nil && !errors.Is(fault, position.ErrGap) {
		fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
			m.metrics.Pulled(a.queue.add(fetched.Partition, fetched.Records))
		})
	}
	m.client.AllowRebalance()
	if fault != nil {
		m.endWhenEmpty(a, fault)
	} else if failed {
		// Some errors come back at once, such as a record batch that cannot be decoded.
		_ = batch.Sleep(m.ctx, m.cfg.Backoff.Min) // an ended stay is noticed by the loop
	}
}

// endWhenEmpty ends the stay once a's records, if it is not nil, are applied:
// Kafka may no longer have them.
func (m *member) endWhenEmpty(a *assignment, reason error) {
	if a != nil {
		a.queue.awaitEmpty(m.ctx)
	}
	m.end(reason)
}

// sortFetchError returns an error only if consuming on would be wrong.
func (m *member) sortFetchError(partition int32, err error) error {
	m.metrics.ConsumeError()
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
		return fmt.Errorf(`%w: Kafka has lost records of topic %q partition %d: it was read up to offset %d, past the log's end, which a new leader has cut back to %d. `+
			`Run "mongo-processor offsets set %d=%d --apply"; then, in D/R mode, run "mongo-processor verify --repair", and start the workers`,
			position.ErrGap, loss.Topic, loss.Partition, loss.ConsumedTo, loss.ResetTo, loss.Partition, loss.ResetTo)
	}
	if huge, ok := errors.AsType[*kgo.ErrDecompressTooLarge](err); ok {
		// The client would leave the partition unread from here on.
		return fmt.Errorf(`%w: offsets %d to %d of topic %q partition %d are one record batch that is too large to decompress. `+
			`Run "mongo-processor offsets set %d=%d --apply" to skip it`,
			position.ErrGap, huge.Offset, huge.NextOffset-1, huge.Topic, huge.Partition, huge.Partition, huge.NextOffset)
	}
	switch {
	case errors.Is(err, kerr.OffsetOutOfRange), errors.Is(err, kerr.UnknownTopicID):
		return fmt.Errorf("%w: partition %d: %w", errRejoin, partition, err)
	case errors.Is(err, kerr.FencedInstanceID):
		return fmt.Errorf("another worker has joined with group.instance.id %q; give each its own: %w", m.cfg.Kafka.Consumer.InstanceID, err)
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		m.refusedUntil.Store(time.Now().Add(m.cfg.Backoff.Min + 4*fetchWait).UnixNano())
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		err = fmt.Errorf(`cannot join group %q: its other members share no balancer with this worker, which offers only "range". `+
			`Stop them, add range to their partition.assignment.strategy, or use another groupId`, m.cfg.GroupID)
		if !m.everJoined.Load() {
			return err
		}
	case !m.everJoined.Load() && (errors.Is(err, kerr.GroupAuthorizationFailed) || errors.Is(err, kerr.InvalidSessionTimeout)):
		return fmt.Errorf("%w: cannot join group %q: %w", kafka.ErrRefused, m.cfg.GroupID, err)
	}
	if session, ok := errors.AsType[*kgo.ErrGroupSession](err); ok {
		m.fetchFailures.Failed("out of the Kafka group; joining it again", "error", session.Err.Error())
	} else {
		m.fetchFailures.Failed("cannot consume from Kafka; retrying", "partition", partition, "error", err.Error())
	}
	return nil
}

// isConsuming reports whether the member is in the group and may read the topic.
func (m *member) isConsuming() bool {
	return m.joined.Load() && time.Now().UnixNano() > m.refusedUntil.Load()
}
