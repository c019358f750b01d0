package replay_test

import (
	"os"
	"path/filepath"
	"testing"

	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/ops/replay"
	"mongo-processor/internal/store/parked"
	"mongo-processor/processor"
)

func TestOnlyOverrideLockDeletesALockedVersion(t *testing.T) {
	s := newSite(t)
	s.addBucket(t, "photos")
	s.settings.File = filepath.Join(t.TempDir(), "config.yaml")
	check(t, os.WriteFile(s.settings.File, []byte("extensions: {mongoProcessor: {protectLocked: true}}"), 0o600))
	cat := sample.Object{Bucket: "photos", Name: "cat", Version: 1}
	s.park(t, newEntry("put", parked.Parked, `{"bucket":"photos","key":"cat\u0000`+sample.VersionID(1)+`","value":{"versionId":"`+sample.VersionID(1)+
		`","content-md5":"a","retentionMode":"COMPLIANCE","retentionDate":"2999-01-01T00:00:00.000Z"}}`))
	s.replay(t, replay.Request{}, "")
	s.park(t, newEntry("delete", parked.Parked, string(cat.Delete())))
	for _, c := range []struct {
		request replay.Request
		want    processor.Outcome
	}{
		{replay.Request{}, processor.Parked},
		{replay.Request{Force: true}, processor.Parked},
		{replay.Request{OverrideLock: true}, processor.Deleted},
	} {
		if results := s.replay(t, c.request, ""); len(results) != 1 || results[0].Outcome != c.want {
			t.Fatalf("%+v: got %+v, want %s", c.request, results, c.want)
		}
	}
}
