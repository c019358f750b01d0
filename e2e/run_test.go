package e2e

import (
	"maps"
	"syscall"
	"testing"

	"mongo-processor/internal/lab/sample"
)

func TestASignalFinishesTheWorkCommitsAndExitsZero(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, 2)
			worker := s.start("run")
			s.send(0, photo("a", 1).Put())
			s.send(1, photo("a", 2).Put())
			s.awaitCount("photos", 3)

			worker.Signal(signal)
			if status := worker.Wait(patience); status != 0 {
				t.Fatalf("exit status %d:\n%s", status, worker.Output())
			}
			if got, want := s.topic.GroupOffsets(t), s.topic.EndOffsets(t); !maps.Equal(got, want) {
				t.Errorf("the group's offsets are %v, want %v", got, want)
			}
			if got := s.stored("photos", photo("a", 2).MasterID()).VersionID(); got != sample.VersionID(2) {
				t.Errorf("the master is version %q", got)
			}
			wantText(t, worker.Stdout(), `"isCRR":["production"]`, `"message":"stopped"`)
		})
	}
}
