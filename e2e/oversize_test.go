package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/lab/sample"
	"mongo-processor/object"
)

func TestARecordOverTheLimitIsParkedAndAnsweredAndItsPartitionGoesOn(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	topic := s.answerOnNewTopic()
	huge := photo("huge", 1)
	huge.Note = strings.Repeat("x", 17<<20) // no MongoDB document could hold it
	value := huge.Put()
	s.send(0, photo("before", 0).Put(), value, photo("after", 0).Put())
	s.catchUp()
	s.wantPhotos(2)
	s.wantMirroredEnds()

	listed := s.listParked()
	if len(listed) != 1 {
		t.Fatalf("%d entries are parked, want 1", len(listed))
	}
	if e := listed[0]; e.Object != huge.Name || !e.Truncated || e.Length != len(value) || !bytes.HasPrefix(value, []byte(e.Value)) {
		t.Errorf("the entry is listed as %.200v", e)
	}
	wantText(t, listed[0].Error, "over the limit")
	if got := readFeedback(t, topic)[answeredOffset{0, 1}]; len(got) != 1 || got[0].Status != "nack" || !got[0].Truncated {
		t.Errorf("its answers are %.200v", got)
	}
	wantText(t, s.run(3, "parked", "replay").Stdout(), "bytes were kept")
	s.replayWith(0, "0:1", photo(huge.Name, 1).Put())
	s.wantPhotos(4)
}

func TestAnAbsurdVersionIDCannotHoldUpItsPartition(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	const format = `{"bucket":%q,"key":"a","value":{"versionId":"%s"}}`
	for _, bucket := range []string{"photos", "late"} {
		s.send(0, fmt.Appendf(nil, format, bucket, strings.Repeat("1", object.MaxEntrySize-len(format)-len(bucket))))
	}
	s.send(0, photo("after", 0).Put())
	s.catchUp()
	s.wantMirroredEnds()
	if s.stored("photos", photo("after", 0).ID()) == nil {
		t.Error("the entry after them was not applied")
	}
	s.wantListed("0:1", "--bucket", "late")
}

// In a followed bucket, a promoted version is looked at again in the next batch, however small that is.
func TestAMasterLeftToSettleAmongVeryLargeVersionsHoldsNothingUp(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.addBucket("followed", sample.Notifications)
	deep, note := sample.Object{Bucket: "followed", Name: "deep"}, strings.Repeat("x", 2<<20)
	store := func(id string) {
		_, err := s.db.DB.Collection(deep.Bucket).InsertOne(t.Context(),
			bson.M{"_id": id, "value": bson.M{"versionId": sample.VersionID(deep.Version), "note": note}})
		s.check(err)
	}
	for deep.Version < 16 {
		deep.Version++
		store(deep.ID())
	}
	store(deep.MasterID())
	s.send(0, deep.Delete(), photo("a", 0).Put(), photo("b", 0).Put(), photo("c", 0).Put())
	s.catchUp()
	s.wantPhotos(3)
	if got := s.stored(deep.Bucket, deep.MasterID()).VersionID(); got != sample.VersionID(15) {
		t.Errorf("the master is version %q, want the 15th", got)
	}
}
