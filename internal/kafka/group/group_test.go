package group

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/internal/lab/testenv"
)

func TestABusyGroupNamesItsMemberAndTheRemedy(t *testing.T) {
	topic := testenv.FakeKafka(t, 1)
	topic.NewClient(t, kgo.ConsumerGroup(topic.Group), kgo.ConsumeTopics(topic.Name), kgo.InstanceID("worker-0"))
	topic.WaitForMembers(t, time.Minute, 1)
	for wait, remedy := range map[time.Duration]string{0: `run "mongo-processor pause" first`, time.Millisecond: "must be stopped by hand"} {
		err := RequireEmpty(t.Context(), topic.Client, wait, "", "absent", topic.Group)
		if !errors.As(err, new(*BusyError)) || !strings.Contains(err.Error(), "1 member (worker-0 at ") || !strings.Contains(err.Error(), remedy) {
			t.Errorf("after %v: got %v, want worker-0 and %q", wait, err, remedy)
		}
	}
}
