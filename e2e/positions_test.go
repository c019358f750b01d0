package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"mongo-processor/internal/lab/testenv"
)

func (s *site) wantPhotos(want int) {
	s.t.Helper()
	if got := s.count("photos"); got != want {
		s.t.Errorf("the bucket has %d documents, want %d", got, want)
	}
}

func (s *site) emptyCollection(ctx context.Context, name string) {
	s.t.Helper()
	_, err := s.db.DB.Collection(name).DeleteMany(ctx, bson.M{})
	s.check(err)
}

// backUp returns what puts the bucket and the checkpoints back as they are now, in one step.
func (s *site) backUp() (restore func()) {
	saved := map[string][]bson.Raw{}
	for _, name := range []string{"photos", checkpointStore} {
		saved[name] = documentsIn[bson.Raw](s, name, bson.M{})
	}
	return func() {
		s.check(s.db.DB.Client().UseSession(s.t.Context(), func(ctx context.Context) error {
			session := mongo.SessionFromContext(ctx)
			s.check(session.StartTransaction())
			for name, documents := range saved {
				s.emptyCollection(ctx, name)
				_, err := s.db.DB.Collection(name).InsertMany(ctx, documents)
				s.check(err)
			}
			return session.CommitTransaction(ctx)
		}))
	}
}

func TestTheStartFollowsTheCheckpointAndTheGroup(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	catchUp := func(step string, photos int, warning string) {
		t.Helper()
		t.Log(step)
		output := s.catchUp().Stdout()
		if warned := strings.Contains(output, `"message":"starting at`); warned != (warning != "") {
			t.Errorf("want the warning %q in:\n%s", warning, output)
		}
		wantText(t, output, warning)
		s.wantPhotos(photos)
		s.wantMirroredEnds()
	}

	s.sendNumbered(0, "a", 5)
	s.topic.CommitOffsets(t, map[int32]int64{0: 2})
	catchUp("taking over a group", 3, "")

	s.emptyCollection(t.Context(), "photos")
	s.emptyCollection(t.Context(), checkpointStore)
	catchUp("an emptied sink", 5, "was emptied")

	restore := s.backUp()
	s.sendNumbered(0, "b", 2)
	catchUp("a plain restart", 7, "")
	restore()
	catchUp("a restored sink", 7, "restored from a backup")

	s.emptyCollection(t.Context(), "photos")
	s.topic.CommitOffsets(t, map[int32]int64{0: 1})
	catchUp("a group that is behind", 0, "")

	s.sendNumbered(0, "c", 3)
	s.topic.CommitOffsets(t, map[int32]int64{0: 9})
	catchUp("a group that someone else moved on", 1, "another consumer or an operator")
}

func TestASinkRestoredUnderAnIdleWorkerRewinds(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	worker := s.start("run")
	s.sendNumbered(0, "a", 2)
	s.topic.WaitForCommit(t, patience)
	restore := s.backUp()
	s.sendNumbered(0, "b", 3)
	s.topic.WaitForCommit(t, patience)
	restore()
	s.awaitCount("photos", 5)
	worker.WaitForOutput(patience, "restored from a backup")
}

func (s *site) expireBefore(offset int64) {
	s.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(s.topic.Name, 0, offset, -1)
	deleted, err := s.topic.Admin.DeleteRecords(s.t.Context(), offsets)
	s.check(errors.Join(err, deleted.Error()))
}

func recreateTopic(t *testing.T, topic *testenv.Topic, meanwhile func()) {
	t.Helper()
	if _, err := topic.Admin.DeleteTopic(t.Context(), topic.Name); err != nil {
		t.Fatal(err)
	}
	meanwhile()
	topic.Client.PurgeTopicsFromClient(topic.Name)
	topic.CreateTopic(t, topic.Name, topic.Partitions)
}

func TestAGapAtTheStartStopsTheWorkerWithItsOwnMessage(t *testing.T) {
	t.Parallel()
	for message, disturb := range map[string]func(*site){
		"retention removed entries that were never applied: offsets 2 to 4": func(s *site) {
			s.sendNumbered(0, "b", 5)
			s.expireBefore(5)
		},
		"is past the log's end, 2": func(s *site) {
			_, err := s.db.DB.Collection(checkpointStore).UpdateMany(s.t.Context(), bson.M{}, bson.M{"$set": bson.M{"next": 50}})
			s.check(err)
		},
		"was deleted and recreated": func(s *site) {
			recreateTopic(s.t, s.topic, func() {})
			s.sendNumbered(0, "b", 5)
		},
	} {
		t.Run(strings.Join(strings.Fields(message)[:4], " "), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, 1)
			s.sendNumbered(0, "a", 2)
			s.catchUp()
			disturb(s)
			wantText(t, s.run(1, "run").Stderr(), message, "mongo-processor offsets set")
			s.wantPhotos(2)
		})
	}
}

func TestRetentionOvertakingARunningWorkerStopsIt(t *testing.T) {
	t.Parallel()
	s := newSiteOn(t, testenv.OneNode(t), testenv.Kafka(t, 1))
	s.set(`"batch": {"maxEntries": 1}`)
	worker := s.startAssigned()
	point := s.db.FailPoint(t, testenv.Failure{Commands: []string{"update"}, ErrorCode: 8})
	// These fill the queue; the client then fetches once more, and no further than its limit.
	s.sendNumbered(0, "a", 3)
	point.WaitForHits(1)
	uncompressed := s.topic.NewClient(t, kgo.ProducerBatchCompression(kgo.NoCompression()))
	for i := range 5 {
		large := photo(fmt.Sprint("large", i), 0)
		large.Note = strings.Repeat("x", 200<<10)
		s.check(uncompressed.ProduceSync(t.Context(), &kgo.Record{Value: large.Put()}).FirstErr())
	}
	s.expireBefore(7)
	point.Off()
	if status := worker.Wait(patience); status != 1 {
		t.Errorf("exit status %d, want 1", status)
	}
	// What had been fetched is applied, and the message names exactly the rest.
	applied := s.count("photos")
	wantText(t, worker.Stderr(), fmt.Sprintf("never applied: offsets %d to 6", applied))
	if applied < 3 {
		t.Errorf("only %d entries were applied", applied)
	}
}

func TestATopicRecreatedUnderARunningWorkerStopsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.sendNumbered(0, "a", 2)
	worker := s.start("run")
	s.topic.WaitForCommit(t, patience)
	recreateTopic(t, s.topic, func() {})
	s.sendNumbered(0, "b", 5)
	if status := worker.Wait(patience); status != 1 {
		t.Errorf("exit status %d, want 1", status)
	}
	wantText(t, worker.Stderr(), "recreated")
	s.wantPhotos(2)
}

func TestOnlyCommittedTransactionsApplyAndTheirMarkersAreNoObstacle(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	producer := s.topic.NewClient(t, kgo.TransactionalID(s.topic.Name), kgo.TransactionTimeout(5*time.Minute))
	begin := func(name string) {
		s.check(producer.BeginTransaction())
		s.check(producer.ProduceSync(t.Context(), &kgo.Record{Value: photo(name, 0).Put()}).FirstErr())
	}
	end := func(commit kgo.TransactionEndTry, stable int64) {
		s.check(producer.EndTransaction(t.Context(), commit))
		testenv.Eventually(t, patience, "the transaction's marker", func() bool {
			listed, err := s.topic.Admin.ListCommittedOffsets(t.Context(), s.topic.Name)
			return err == nil && listed[s.topic.Name][0].Offset == stable
		})
	}
	begin("committed")
	end(kgo.TryCommit, 2)
	begin("aborted")
	end(kgo.TryAbort, 4)
	s.catchUp()
	s.wantPhotos(1)
	s.wantMirroredEnds()

	s.send(0, photo("before", 0).Put())
	begin("open")
	s.send(0, photo("behind", 0).Put())
	s.catchUp()
	s.wantPhotos(2)

	end(kgo.TryCommit, 8)
	s.catchUp()
	s.wantPhotos(4)
	s.wantMirroredEnds()
	if s.stored("photos", photo("aborted", 0).ID()) != nil || s.count(parkedStore) > 0 {
		t.Error("an aborted record or a marker was taken for an entry")
	}
}

func TestAnEmptyTopicIsCaughtUpWith(t *testing.T) {
	t.Parallel()
	wantText(t, newSite(t, 3).catchUp().Stdout(), `"message":"caught up"`)
}

func TestAWorkerIsNotCaughtUpUntilTheOtherWorkersPartitionsAre(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	// This member keeps one partition and applies nothing.
	s.set(`"circuitBreaker": {"probes": [{"type": "noop", "returnConstantValue": false}]}`)
	idler := s.startAssigned()
	s.set(`"circuitBreaker": null`)
	s.sendNumbered(0, "a", 10)
	s.sendNumbered(1, "b", 10)

	worker := s.start("run", "--until-caught-up")
	testenv.Eventually(t, patience, "one partition's commit", func() bool {
		committed := s.topic.GroupOffsets(t)
		return committed[0]+committed[1] == 10
	})
	other := s.start("run", "--until-caught-up")
	s.topic.WaitForMembers(t, patience, 3)
	stopCleanly(t, idler)
	for _, p := range []*testenv.Process{worker, other} {
		if status := p.Wait(patience); status != 0 {
			t.Errorf("exit status %d", status)
		}
		s.wantPhotos(20)
	}
	s.wantMirroredEnds()
}

func TestHighlyCompressibleEntriesAreNeitherLostNorRepeated(t *testing.T) {
	t.Parallel()
	const entries = 12
	s := newSite(t, 2)
	producer := s.topic.NewClient(t, kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for i := range int32(entries) {
		large := photo(fmt.Sprint(i), 0)
		large.Note = strings.Repeat("x", 4<<20)
		s.check(producer.ProduceSync(t.Context(), &kgo.Record{Partition: i % 2, Value: large.Put()}).FirstErr())
	}
	_, probes := s.startProbed()
	s.topic.WaitForCommit(t, 2*patience)
	s.wantPhotos(entries)
	probes.await(pulledTotal, entries)
	probes.await(writtenTotal, entries)
	probes.await(`s3_ingestion_kafka_consume_status_total{origin="ingestion",status="error"}`, 0)
}
