package verify

import (
	"context"
	"errors"
	"time"

	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/when"
)

const (
	// answerWithin ends the wait for a silent server. No query here reads more than a few megabytes.
	answerWithin = 30 * time.Second
	// cursorRetries and cursorPause give up after some 5 s on a server that keeps no cursor at all.
	cursorRetries = 10
	cursorPause   = 100 * time.Millisecond
)

// lostCursorCodes are CursorNotFound, QueryPlanKilled, CursorKilled and Interrupted.
// They end one query, after a killCursors, a killOp or a chunk's move, and spare the next.
var lostCursorCodes = []int{43, 175, 237, 11601}

func isLostCursor(err error) bool { return sink.HasCode(err, lostCursorCodes...) }

// despiteLostCursors makes a call, which must be safe to repeat, until it keeps its cursors.
func despiteLostCursors(ctx context.Context, within time.Duration, call func(context.Context) error) error {
	for retries := 0; ; retries++ {
		err := sink.Within(ctx, within, call)
		if !isLostCursor(err) || retries == cursorRetries {
			return err
		}
		if err := when.Sleep(ctx, time.Duration(retries)*cursorPause); err != nil {
			return err
		}
	}
}

// attempt runs one bounded exchange with MongoDB, which must be safe to repeat.
func attempt(ctx context.Context, step string, call func(context.Context) error) error {
	err := despiteLostCursors(ctx, answerWithin, call)
	if err != nil && ctx.Err() == nil && !sink.IsRefusal(err) && !isLostCursor(err) && !errors.Is(err, sink.ErrNoAnswer) {
		err = despiteLostCursors(ctx, answerWithin, call) // an election must not end a run of hours
	}
	if err != nil {
		return &stepError{step, err}
	}
	return nil
}

// stepError names the step that failed, in one line of MongoDB's own words.
type stepError struct {
	step string
	err  error
}

func (e *stepError) Error() string { return e.step + ": " + sink.Cause(e.err) }
func (e *stepError) Unwrap() error { return e.err }
