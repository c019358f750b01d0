package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"mongo-processor/internal/lab/testenv"
)

// startKcat joins the group with librdkafka, as Backbeat does. It prints each record's partition and offset.
func (s *site) startKcat() *testenv.Process {
	return testenv.Command{Path: "kcat", Args: []string{
		"-b", strings.Join(s.topic.Brokers, ","), "-G", s.topic.Group, "-u", "-f", `%p/%o\n`,
		"-X", "auto.offset.reset=earliest", "-X", "auto.commit.interval.ms=100",
		"-X", "session.timeout.ms=6000", "-X", "heartbeat.interval.ms=500", s.topic.Name,
	}}.Start(s.t)
}

func TestALibrdkafkaConsumerSharesTheGroupAndEachResumesWhereTheOtherStopped(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("needs kcat: install the kcat package")
	}
	topic := testenv.RealKafka(t, 2)
	s := newSiteOn(t, testenv.MongoDB(t), topic)
	sendBoth := func(prefix string) {
		s.sendNumbered(0, prefix+"-0-", 1)
		s.sendNumbered(1, prefix+"-1-", 1)
		s.topic.WaitForCommit(t, patience)
	}
	stopKcat := func(kcat *testenv.Process) []string {
		kcat.Signal(syscall.SIGTERM)
		kcat.Wait(patience)
		return slices.Sorted(slices.Values(strings.Fields(kcat.Stdout())))
	}

	kcat := s.startKcat()
	sendBoth("before")
	worker := s.startAssigned()
	s.topic.WaitForMembers(t, patience, 2)
	sendBoth("shared")
	if read := stopKcat(kcat); len(read) != 3 {
		t.Errorf("kcat read %q, want the first two records and one of the next two", read)
	}
	s.wantPhotos(1)
	sendBoth("ours")
	s.wantPhotos(3)
	stopCleanly(t, worker)
	s.wantMirroredEnds()

	kcat = s.startKcat()
	sendBoth("theirs")
	if read := stopKcat(kcat); !slices.Equal(read, []string{"0/3", "1/3"}) {
		t.Errorf("kcat read %q, want only what came after the worker stopped", read)
	}
	s.sendNumbered(0, "after", 1)
	wantText(t, s.catchUp().Stdout(), "ahead of the checkpoint 3, since another consumer")
	s.wantPhotos(4)
	s.wantMirroredEnds()
}
