package e2e

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/store/parked"
)

// addStrictBucket adds a bucket whose validator refuses a legal hold.
func (s *site) addStrictBucket(name string, extra ...bson.E) {
	s.t.Helper()
	s.addBucket(name, extra...)
	s.check(s.db.DB.CreateCollection(s.t.Context(), name, options.CreateCollection().SetValidator(bson.M{"value.legalHold": bson.M{"$ne": true}})))
}

func TestADocumentThatMongoDBRefusesIsParkedAloneWithItsReason(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.addStrictBucket("strict")
	good, held := photo("a", 1), photo("b", 1)
	good.Bucket, held.Bucket, held.LegalHold = "strict", "strict", true
	s.send(0, photo("before", 1).Put(), held.Put(), good.Put(), photo("after", 1).Put())

	wantText(t, s.catchUp().Stdout(), "entries were parked", "Document failed validation")
	s.wantMirroredEnds()
	entries := documentsIn[parked.Entry](s, parkedStore, bson.M{})
	if len(entries) != 1 || entries[0].Offset != 1 || entries[0].Cause != parked.Refused {
		t.Fatalf("parked %+v, want offset 1 as refused", entries)
	}
	wantText(t, entries[0].Error, "Document failed validation", "value.legalHold")
	if photos, strict := s.count("photos"), s.count("strict"); photos != 4 || strict != 2 {
		t.Errorf("the buckets hold %d and %d documents, want 4 and 2", photos, strict)
	}
}

func TestARefusedSetUpIsFatalButAnExistingOneIsNot(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.send(0, photo("a", 1).Put())
	const unauthorized, namespaceExists, indexOptionsConflict = 13, 48, 85
	for command, code := range map[string]int{"create": unauthorized, "createIndexes": indexOptionsConflict} {
		point := s.db.FailPoint(t, testenv.Failure{Commands: []string{command}, ErrorCode: code})
		refused := s.run(1, "run")
		point.Off()
		wantText(t, refused.Stderr(), "cannot set up the sink", "__processor_", "failCommand")
		wantText(t, refused.Stdout(), `"level":"error"`)
	}
	if offsets := s.topic.GroupOffsets(t); len(offsets) > 0 {
		t.Errorf("offsets were committed: %v", offsets)
	}

	s.catchUp()
	s.send(0, photo("a", 2).Put())
	s.db.FailPoint(t, testenv.Failure{Commands: []string{"create"}, ErrorCode: namespaceExists})
	s.catchUp()
	s.awaitCount("photos", 3)
}
