package e2e

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/lab/testenv"
)

// These need a change of leader, which only a kfake can stage.

func TestALogThatWasCutBackAndHasGrownAgainStopsEveryStartUntilItsAdviceIsTaken(t *testing.T) {
	t.Parallel()
	s := newSiteOn(t, testenv.MongoDB(t), testenv.FakeKafka(t, 1))
	s.sendNumbered(0, "kept", 2)
	s.catchUp()
	// The old leader had two more records, and the new one has put others in their place.
	_, err := s.db.DB.Collection(checkpointStore).UpdateMany(t.Context(), bson.M{}, bson.M{"$set": bson.M{"next": 4}})
	s.check(err)
	s.topic.Cluster.ShufflePartitionLeaders()
	s.sendNumbered(0, "new", 5)

	var said string
	for range 2 {
		said = s.run(1, "run").Stderr()
		wantText(t, said, "Kafka has lost records", "read up to offset 4", "cut back to 2")
		s.wantPhotos(2)
	}
	advice := offsetsAdvice.FindStringSubmatch(said)
	if advice == nil {
		t.Fatal("the worker names no command")
	}
	s.run(0, strings.Fields(advice[1])...)
	s.catchUp()
	s.wantPhotos(7)
}

func TestALogCutBackUnderARunningWorkerStopsItAndNothingIsAppliedTwice(t *testing.T) {
	t.Parallel()
	s := newSiteOn(t, testenv.MongoDB(t), testenv.FakeKafka(t, 1))
	s.sendNumbered(0, "a", 4)
	worker := s.start("run")
	s.topic.WaitForCommit(t, patience)
	s.emptyCollection(t.Context(), "photos")

	s.topic.Cluster.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response, _ := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{
			Topic: s.topic.Name, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 2}},
		}}
		return response, nil, true
	})
	s.topic.Cluster.ShufflePartitionLeaders()
	if status := worker.Wait(patience); status != 1 {
		t.Errorf("exit status %d, want 1", status)
	}
	wantText(t, worker.Stderr(), "Kafka has lost records", "offsets set 0=2 --apply")
	s.wantPhotos(0)
	s.wantPositions(map[int32]int64{0: 4})
}
