package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/lab/testenv"
)

// touch is another service's write to one document.
func (s *site) touch(ctx context.Context, bucket, id string) error {
	_, err := s.db.DB.Collection(bucket).UpdateByID(ctx, id, bson.M{"$inc": bson.M{"value.touches": 1}})
	return err
}

// Not parallel: on a MongoDB that is short of CPU, the service's writes overlap
// without a gap, and the document is as good as locked.
func TestAnEntryAppliesThoughAnotherServiceKeepsChangingItsDocument(t *testing.T) {
	// At the greater distance, the service writes several times in each round trip.
	for _, distance := range []time.Duration{2 * time.Millisecond, 20 * time.Millisecond} {
		t.Run(distance.String(), func(t *testing.T) {
			newSite(t, 2).wantBusyDocumentApplied(distance)
		})
	}
	t.Run("sharded", func(t *testing.T) {
		s := newSiteOn(t, testenv.Sharded(t), testenv.Kafka(t, 2))
		s.check(s.db.DB.Client().Database("admin").RunCommand(t.Context(),
			bson.D{{Key: "shardCollection", Value: s.db.Name + ".photos"}, {Key: "key", Value: bson.M{"_id": 1}}}).Err())
		s.wantBusyDocumentApplied(20 * time.Millisecond)
	})
}

func (s *site) wantBusyDocumentApplied(distance time.Duration) {
	hot := photo("hot", 1)
	s.send(0, hot.Put())
	s.catchUp()
	s.throughProxy().Delay(distance)

	ctx, stop := context.WithCancel(s.t.Context())
	var service sync.WaitGroup
	defer service.Wait()
	defer stop()
	turns := time.Tick(5 * time.Millisecond)
	for range 4 { // each waits for its own write to be durable
		service.Go(func() {
			for range turns {
				if s.touch(ctx, hot.Bucket, hot.MasterID()) != nil {
					return
				}
			}
		})
	}
	s.sendNumbered(0, "before", 100)
	s.send(0, photo(hot.Name, 2).Put())
	s.sendNumbered(0, "after", 100)
	s.sendNumbered(1, "other", 100)
	began := time.Now()
	s.catchUp()
	s.t.Log("caught up in", time.Since(began))
	s.wantPhotos(303)
	if got := s.stored(hot.Bucket, hot.MasterID()).VersionID(); got != sample.VersionID(2) {
		s.t.Errorf("the master is version %q, want the second", got)
	}
}

func TestALockedDocumentHoldsUpOnlyItsOwnPartition(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2)
	locked := photo("locked", 1)
	s.send(0, locked.Put())
	s.catchUp()
	session, err := s.db.DB.Client().StartSession()
	s.check(err)
	defer session.EndSession(t.Context())
	s.check(session.StartTransaction())
	s.check(s.touch(mongo.NewSessionContext(t.Context(), session), locked.Bucket, locked.MasterID()))

	// The entries behind the locked one come one by one, until they would fill the queue.
	s.set(`"batch": {"maxEntries": 10}`)
	worker := s.start("run")
	s.send(0, photo(locked.Name, 2).Put())
	worker.WaitForOutput(patience, "keep conflicting")
	for round := range 5 {
		s.sendNumbered(0, fmt.Sprint("behind", round), 40)
		s.sendNumbered(1, fmt.Sprint("other", round), 10)
		s.awaitCount("photos", 2+10*(round+1))
	}
	s.check(session.CommitTransaction(t.Context())) // it fails if MongoDB had to end the lock
	s.topic.WaitForCommit(t, patience)
	s.wantPhotos(3 + 5*50)
}

func TestPartitionsThatAreAddedAreReadAndCountedInTheLag(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	worker, probes := s.startProbed()
	awaitAssignments(t, worker, 1)
	refusal := s.db.FailPoint(t, testenv.Failure{Commands: []string{"insert"}, Namespace: s.db.DB.Name() + ".photos", ErrorCode: 112})
	added, err := s.topic.Admin.UpdatePartitions(t.Context(), 3, s.topic.Name)
	s.check(errors.Join(err, added.Error()))
	testenv.Eventually(t, patience, "the new partition to take an entry", func() bool {
		return s.topic.NewClient(t).ProduceSync(t.Context(), &kgo.Record{Partition: 2, Value: photo("a", 0).Put()}).FirstErr() == nil
	})
	probes.await("mongo_processor_lag_entries", 1)
	refusal.Off()
	s.awaitCount("photos", 1)
}

func TestARecordBatchThatIsTooLargeIsRefusedUntilTheLimitIsRaised(t *testing.T) {
	t.Parallel()
	const entries, size = 15, 7 << 20
	s := newSite(t, 1)
	producer := s.topic.NewClient(t, kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ManualFlushing(),
		kgo.ProducerBatchMaxBytes(2*entries*size), kgo.BrokerMaxWriteBytes(1<<30), kgo.BrokerMaxReadBytes(1<<30))
	padding := strings.Repeat(" ", size)
	for i := range entries {
		producer.Produce(t.Context(), &kgo.Record{Value: append(photo(fmt.Sprint(i), 0).Put(), padding...)}, nil)
	}
	s.check(producer.Flush(t.Context()))

	wantText(t, s.run(1, "run").Output(), "offsets 0 to 14", "too large to decompress: the limit is 96 MiB", "batch.maxBytes", "offsets set 0=15")
	s.wantPhotos(0)
	s.set(fmt.Sprintf(`"batch": {"maxBytes": %d}`, (entries+1)*size/8))
	s.catchUp()
	s.wantPhotos(entries)
}

// INDEXED_BUCKETS=200 runs this at full size.
func TestAnIndexIsBuiltAndOtherServicesWriteDuringADistantBacklog(t *testing.T) {
	t.Parallel()
	buckets, err := strconv.Atoi(os.Getenv("INDEXED_BUCKETS"))
	if err != nil {
		buckets = 10
	}
	s := newSite(t, 4)
	var records []*kgo.Record
	for i := range 60 * buckets {
		o := sample.Object{Bucket: fmt.Sprint("bucket-", i/4%buckets), Name: fmt.Sprint(i)}
		if records = append(records, &kgo.Record{Partition: int32(i % 4), Value: o.Put()}); i < 4*buckets && i%4 == 0 {
			s.addBucket(o.Bucket)
			s.check(s.db.DB.CreateCollection(t.Context(), o.Bucket))
		}
	}
	s.topic.Produce(t, records...)
	s.throughProxy().Delay(20 * time.Millisecond)
	worker := s.start("run", "--until-caught-up")

	var longest time.Duration
	var service sync.WaitGroup
	defer service.Wait()
	service.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); worker.Running(); <-tick {
			began := time.Now()
			if err := s.touch(t.Context(), "bucket-0", "any"); err != nil {
				t.Errorf("the other service: %v", err)
			}
			longest = max(longest, time.Since(began))
		}
	})
	defer worker.Kill()
	testenv.Eventually(t, patience, "the first batch", func() bool { return s.count("bucket-0") > 0 })
	for i := 0; i < 20 && worker.Running(); i++ {
		_, err := s.db.DB.Collection("bucket-0").Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: bson.M{fmt.Sprint("value.tags.t", i): 1}})
		s.check(err)
	}
	if status := worker.Wait(5 * patience); status != 0 {
		t.Fatalf("exit status %d", status)
	}
	service.Wait()
	t.Logf("the other service waited %v at most", longest)
	stored := 0
	for i := range buckets {
		stored += s.count(fmt.Sprint("bucket-", i))
	}
	if stored != len(records) {
		t.Errorf("%d objects are stored, want %d", stored, len(records))
	}
}
