package e2e

import (
	"maps"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"
)

func (s *site) wantPositions(want map[int32]int64) {
	s.t.Helper()
	if checkpoints := s.checkpointOffsets(); !maps.Equal(checkpoints, want) {
		s.t.Errorf("the checkpoints are %v, want %v", checkpoints, want)
	}
	group := s.topic.GroupOffsets(s.t)
	for partition, offset := range want {
		if got, ok := group[partition]; !ok || got != offset {
			s.t.Errorf("the group's offsets are %v, want %v", group, want)
		}
	}
}

func TestOffsetsSetShowsEachTargetAndMovesOnlyWithApply(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	for i, name := range []string{"a", "b", "c", "d"} {
		s.topic.Produce(t, &kgo.Record{Value: photo(name, 0).Put(), Timestamp: time.Now().Add(time.Duration(i-4) * time.Hour)})
	}
	s.sendNumbered(1, "other", 2)

	wantText(t, s.run(2, "offsets", "set", "group").Stderr(), "has no offsets")
	wantText(t, s.run(0, "offsets", "set", "latest").Stdout(), "skips 4 entries", "skips 2 entries", "Nothing was changed")
	if len(s.checkpointOffsets())+len(s.topic.GroupOffsets(t)) > 0 {
		t.Fatal("a preview has set offsets")
	}
	s.run(0, "offsets", "set", "0=3,1=latest", "--apply")
	s.wantPositions(map[int32]int64{0: 3, 1: 2})
	s.catchUp()
	s.wantPhotos(1)

	wantText(t, s.run(0, "offsets", "set", "150m", "1=1", "--apply").Stdout(), "(2h30m ago)", "reads 2 entries again", "reads 1 entry again")
	s.wantPositions(map[int32]int64{0: 2, 1: 1})
	s.catchUp()
	s.wantPhotos(3)

	s.topic.CommitOffsets(t, map[int32]int64{0: 1})
	s.run(0, "offsets", "set", "group", "--apply")
	s.wantPositions(map[int32]int64{0: 1, 1: 2})

	wantText(t, s.run(2, "offsets", "set", "--apply", "0=5").Stderr(), "goes from 0 to 4")
	wantText(t, s.run(2, "offsets", "set", "--apply", "12").Stderr(), "not a target")
	s.wantPositions(map[int32]int64{0: 1, 1: 2})
}

func TestOffsetsSetRefusesBesideAWorkerUntilItIsPaused(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.sendNumbered(0, "cat", 3)
	s.startAssigned()
	s.topic.WaitForCommit(t, patience)
	wantText(t, s.run(0, "offsets", "set", "earliest").Output(), "reads 3 entries again", "--apply is refused")
	wantText(t, s.run(1, "offsets", "set", "earliest", "--apply").Stderr(), "has 1 member", "mongo-processor pause")
	s.wantPositions(map[int32]int64{0: 3})

	invoke(t, 0, "pause", "--mongodb", s.db.URI) // which does not wait for the worker to leave
	wantText(t, s.run(0, "offsets", "set", "earliest", "--apply").Stdout(), "still paused")
	s.wantPositions(map[int32]int64{0: 0})
	s.emptyCollection(t.Context(), "photos")
	s.run(0, "resume")
	s.awaitCount("photos", 3)
}

var offsetsAdvice = regexp.MustCompile(`"mongo-processor (offsets set [^"]+)"`)

func TestTheCommandThatEachGapNamesIsTheWayOut(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		cause  func(*site)
		effect string
		photos int
		ends   map[int32]int64
	}{
		"retention": {func(s *site) {
			s.sendNumbered(0, "new", 4)
			s.expireBefore(5)
		}, "gives up 3 entries that retention removed", 4, map[int32]int64{0: 6, 1: 1}},
		"past the end": {func(s *site) {
			_, err := s.db.DB.Collection(checkpointStore).UpdateMany(s.t.Context(), bson.M{}, bson.M{"$set": bson.M{"next": int64(99), "leaderEpoch": int32(7)}})
			s.check(err)
			s.sendNumbered(0, "new", 1)
		}, "past the log's end", 4, map[int32]int64{0: 3, 1: 1}},
		"recreated with fewer partitions": {func(s *site) {
			recreateTopic(s.t, s.topic, func() { s.topic.Partitions = 1 })
			s.sendNumbered(0, "new", 3)
		}, "Partition 1 no longer exists", 6, map[int32]int64{0: 3}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, 2)
			s.sendNumbered(0, "old", 2)
			s.sendNumbered(1, "other", 1)
			s.catchUp()
			c.cause(s)
			advice := offsetsAdvice.FindStringSubmatch(s.run(1, "run").Stderr())
			if advice == nil {
				t.Fatal("the worker names no command")
			}
			wantText(t, s.run(3, "status").Stdout(), "Gap:", advice[1], "Not caught up")
			wantText(t, s.run(0, strings.Fields(advice[1])...).Stdout(), c.effect, "verify --repair")
			s.catchUp()
			s.wantPhotos(c.photos)
			s.wantPositions(c.ends)
			s.run(0, "status")
		})
	}
}
