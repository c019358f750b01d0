package e2e

import (
	"strings"
	"testing"
	"time"

	"mongo-processor/internal/lab/testenv"
)

func TestPauseFencesABatchInMidTransactionAndKeepsWorkersOutUntilResume(t *testing.T) {
	t.Parallel()
	s := newSiteOn(t, testenv.OneNode(t), testenv.Kafka(t, 1))
	worker, probes := s.startProbed()
	s.send(0, photo("before", 0).Put())
	s.awaitCount("photos", 1)

	// The batch has read "no hold" and written its documents when its commit is held up.
	const held = 3 * time.Second
	point := s.db.FailPoint(t, testenv.Failure{Commands: []string{"commitTransaction"}, Times: 1, Block: held})
	s.send(0, photo("during", 0).Put())
	point.WaitForHits(1)
	// Without Kafka's settings, so that nothing but the fence delays its return.
	wantText(t, invoke(t, 0, "pause", "--mongodb", s.db.URI, "--reason", "failover\x1b[2J").Stdout(), "Paused")
	atPause := s.count("photos")
	s.send(0, photo("after", 0).Put())

	again := s.run(0, "pause").Stdout()
	wantText(t, again, "Already paused", `failover\x1b[2J`, "has no members")
	worker.WaitForOutput(patience, "staying out of the group")
	restarted, _ := s.startProbed()
	restarted.WaitForOutput(patience, "staying out of the group")
	testenv.Eventually(t, patience, "the batch's end", func() bool { return s.transactionsOpen() == 0 })
	s.topic.WaitForMembers(t, patience, 0)
	if status, _ := probes.get("/_/live"); status != 200 || !restarted.Running() {
		t.Errorf("a paused worker is not live: status %d, restarted one running %v", status, restarted.Running())
	}
	if got, next := s.count("photos"), s.checkpointOffsets()[0]; got != atPause || int(next) != atPause {
		t.Errorf("%d documents and checkpoint %d, though there were %d when pause returned", got, next, atPause)
	}
	wantText(t, s.run(3, "status", "--max-lag", "0").Stdout(), "Paused:", `failover\x1b[2J`, "the sink is paused")

	wantText(t, s.run(0, "resume").Stdout(), "Resumed")
	s.awaitCount("photos", 3)
	wantText(t, s.run(0, "resume").Stdout(), "not paused")
}

func TestPauseWorksBeforeTheFirstRunAndWithKafkaGone(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	paused := s.run(0, "pause", "--brokers", "127.0.0.1:"+sparePort(t))
	wantText(t, paused.Stderr(), "the hold is in force", "cannot reach Kafka")
	s.send(0, photo("cat", 0).Put())
	worker := s.start("run")
	worker.WaitForOutput(patience, "staying out of the group")
	if s.count("photos") != 0 || strings.Contains(worker.Stdout(), `"assigned"`) {
		t.Error("a worker that started during a pause went to work")
	}
}
