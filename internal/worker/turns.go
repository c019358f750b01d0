package worker

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/sink"
)

const (
	// turnsFor is how long a worker takes turns after a conflict, before it tries without.
	turnsFor = 5 * time.Second
	// turnLength is how long a busy worker starts batches before it lets another in.
	turnLength = 500 * time.Millisecond
	// turnLease is how long a worker that dies in its turn holds the others up.
	turnLease = 2 * time.Second
	// A waiting worker asks soon at first, for a quiet stream's sake, then less often:
	// asking every 5 ms takes a tenth of two cores from the worker that has the turn.
	firstTurnPoll, turnPoll = 2 * time.Millisecond, 20 * time.Millisecond
)

// turns is the queue's part in taking turns with other workers.
type turns struct {
	// needed is set by a conflict, and lasts until a time.
	needed bool
	until  time.Time
	ours   bool
}

func (t *turns) mustWait() bool { return t.needed && !t.ours }

// takeTurns holds the sink's turn whenever the lanes have work and need it.
func (a *assignment) takeTurns() {
	q, who := a.queue, bson.NewObjectID()
	for {
		q.await(a.taking, func() bool { return q.turns.needed && q.hasWork() })
		if a.awaitTurn(who) != nil {
			return
		}
		q.update(func() { q.turns.ours = true })
		turn, end := context.WithTimeout(a.taking, turnLength)
		q.await(turn, func() bool { return !q.hasWork() })
		usedUp := errors.Is(turn.Err(), context.DeadlineExceeded)
		end()

		q.update(func() { q.turns.ours, q.turns.needed = false, time.Now().Before(q.turns.until) })
		q.await(a.taking, func() bool { return len(q.inFlight) == 0 || !q.turns.needed })
		// If this fails, the lease has the same effect.
		_ = sink.Within(a.taking, turnLease, func(ctx context.Context) error { return a.sink.EndTurn(ctx, who) })
		if usedUp && batch.Sleep(a.taking, turnPoll+turnPoll/2) != nil { // so that a waiting worker asks first
			return
		}
	}
}

// awaitTurn fails only when the assignment ends. It goes ahead without the turn
// in an outage, which the lanes will meet and report, or if it has waited too long.
func (a *assignment) awaitTurn(who bson.ObjectID) error {
	_ = sink.Within(a.taking, turnsFor, func(ctx context.Context) error {
		for wait := firstTurnPoll; ; wait = min(2*wait, turnPoll) {
			if ours, err := a.sink.AskTurn(ctx, who, turnLease); ours || err != nil {
				return err
			}
			if err := batch.Sleep(ctx, wait); err != nil {
				return err
			}
		}
	})
	return a.taking.Err()
}

// hasWork reports whether anything is queued, in flight or waiting to be drained.
func (q *queue) hasWork() bool {
	for _, p := range q.partitions {
		if len(p.records)+len(p.unsettled) > 0 {
			return true
		}
	}
	return q.drain.wanted || len(q.inFlight) > 0
}
