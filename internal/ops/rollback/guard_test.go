package rollback_test

import (
	"strings"
	"testing"
	"time"

	"mongo-processor/internal/ops/rollback"
	"mongo-processor/internal/store/sink"
)

func TestWithoutKafkaTheGuardLastsWhileNoWorkerHasEverRun(t *testing.T) {
	s := newSite(t)
	guard := &rollback.Guard{Sink: s.sink}
	s.check(guard.Begin(s.ctx))
	s.check(guard.Check(s.ctx))
	s.check(s.sink.Claim(s.ctx, []sink.Claim{{Want: &sink.Checkpoint{Topic: "metadata", Group: "dr"}}}))
	if err := guard.Check(s.ctx); err == nil || !strings.Contains(err.Error(), "cannot tell") {
		t.Errorf("got %v", err)
	}
}

func TestTheGuardOfAPausedSinkEndsWithTheHold(t *testing.T) {
	s := newSite(t)
	s.check(s.sink.Claim(s.ctx, []sink.Claim{{Want: &sink.Checkpoint{Topic: "metadata", Group: "dr"}}}))
	s.check(s.sink.Pause(s.ctx, sink.Hold{Since: time.Now()}))
	guard := &rollback.Guard{Sink: s.sink}
	s.check(guard.Begin(s.ctx))
	s.check(guard.Check(s.ctx))
	s.check(s.sink.Resume(s.ctx))
	if err := guard.Check(s.ctx); err == nil || !strings.Contains(err.Error(), "resumed") {
		t.Errorf("got %v", err)
	}
}
