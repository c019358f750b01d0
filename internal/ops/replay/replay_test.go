package replay_test

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/ops/replay"
	"mongo-processor/internal/ops/triage"
	"mongo-processor/internal/store/parked"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// Each case is one entry for the object "k" of a bucket of its own, which "BUCKET" stands for.
func TestWhatAReplayAppliesAndWhatItDeclines(t *testing.T) {
	const (
		put      = `{"bucket":"BUCKET","key":"k","value":{"content-md5":"a"}}`
		envelope = `{"schema":null,"payload":` + put + `}`
		empty    = `{"bucket":"BUCKET","key":"k","value":{}}`
		prefixed = `{"bucket":"BUCKET","key":"\u007fMk","value":{"key":"k"}}`
	)
	cases := map[string]struct {
		state                               parked.State
		value, corrected                    string
		unreadable, truncated, force, early bool
		want                                processor.Outcome
		reason                              string
	}{
		"waiting":                {state: parked.Waiting, value: put, want: processor.Written},
		"waiting-in-an-envelope": {state: parked.Waiting, value: envelope, want: processor.Written},
		"waiting-encoded-twice":  {state: parked.Waiting, value: strconv.Quote(put), want: processor.Written},
		"still-no-bucket":        {state: parked.Waiting, value: put, early: true, want: "waiting", reason: "has no record"},
		"superseded":             {state: parked.Superseded, value: put, force: true, want: "superseded", reason: "would undo it"},
		"parked-as-unreadable":   {value: envelope, unreadable: true, want: processor.Parked, reason: "--force"},
		"forced":                 {value: envelope, unreadable: true, force: true, want: processor.Written},
		"still-invalid":          {value: empty, want: processor.Parked, reason: "needs --value"},
		"corrected":              {value: empty, corrected: envelope, want: processor.Written},
		"corrected-key":          {value: prefixed, corrected: put, want: processor.Written},
		"corrected-badly":        {value: empty, corrected: prefixed, want: processor.Parked, reason: "invalid too"},
		"corrected-elsewhere":    {value: empty, corrected: strings.Replace(put, `"k"`, `"other"`, 1), want: processor.Parked, reason: "another document"},
		"corrected-to-a-canary":  {value: empty, corrected: `{"canary":true}`, want: processor.Parked, reason: "would be skipped"},
		"corrected-to-a-placeholder": {
			value: empty, corrected: `{"bucket":"BUCKET","key":"k","value":{"isPHD":true}}`, want: processor.Parked, reason: "placeholder",
		},
		"truncated":               {value: put, truncated: true, want: processor.Parked, reason: "bytes were kept"},
		"truncated-and-corrected": {value: put, truncated: true, corrected: put, want: processor.Written},
		"now-skipped":             {value: `{"bucket":"__usersbucket","key":"k","value":{}}`, want: processor.Skipped},
	}

	s := newSite(t)
	for bucket, c := range cases {
		t.Run(bucket, func(t *testing.T) {
			if !c.early {
				s.addBucket(t, bucket)
			}
			entry := newEntry(bucket, cmp.Or(c.state, parked.Parked), strings.ReplaceAll(c.value, "BUCKET", bucket))
			if c.unreadable {
				entry.Bucket, entry.Name, entry.VersionIDs = "", "", nil
			}
			if c.truncated {
				entry.Length++
			}
			s.park(t, entry)

			request := replay.Request{Choice: triage.Choice{Names: []string{entry.ID}}, Force: c.force}
			for _, request.DryRun = range []bool{true, false} {
				results := s.replay(t, request, strings.ReplaceAll(c.corrected, "BUCKET", bucket))
				if len(results) != 1 || results[0].Outcome != c.want || !strings.Contains(results[0].Reason, c.reason) {
					t.Fatalf("got %+v, want %s: %s", results, c.want, c.reason)
				}
			}

			left, err := s.store.Find(t.Context(), parked.Filter{IDs: []string{entry.ID}}, parked.Whole)
			check(t, err)
			stored := s.count(t, bucket)
			if isDeclined := c.reason != ""; (len(left) == 1) != isDeclined || (stored == 1) != (c.want == processor.Written) {
				t.Errorf("%d entries are left, and %d documents stored", len(left), stored)
			}
		})
	}
}

// Each case's bucket has three entries that waited for it: one from before it was created, a put, and that object's delete.
func TestAReplayKeepsTheOrderOfWaitingEntriesAndTheirBucketsAge(t *testing.T) {
	s := newSite(t)
	for bucket, c := range map[string]struct {
		offsets      []int64
		noBucket     bool
		want, reason string
		stored       int64
	}{
		"all":           {want: "parked written deleted", reason: "earlier bucket"},
		"the-first-two": {offsets: []int64{0, 1}, want: "parked written", reason: "earlier bucket", stored: 1},
		"the-last-two":  {offsets: []int64{1, 2}, want: "waiting waiting", reason: "is ahead of it"},
		"around-a-gap":  {offsets: []int64{0, 2}, want: "parked waiting", reason: "earlier bucket"},
		"no-bucket":     {noBucket: true, want: "waiting waiting waiting", reason: "has no record"},
	} {
		t.Run(bucket, func(t *testing.T) {
			cat, stale := sample.Object{Bucket: bucket, Name: "cat"}, sample.Object{Bucket: bucket, Name: "stale"}
			for i, value := range [][]byte{stale.Put(), cat.Put(), cat.Delete()} {
				entry := newEntry(fmt.Sprint(bucket, i), parked.Waiting, string(value))
				entry.Order, entry.Offset = int64(i), int64(i)
				if i == 0 {
					entry.RecordTime = time.Unix(1, 0)
				}
				s.park(t, entry)
			}
			if !c.noBucket {
				s.addBucket(t, bucket)
			}
			request := replay.Request{Choice: triage.Choice{Buckets: []string{bucket}, Offsets: c.offsets}}
			for _, request.DryRun = range []bool{true, false} {
				var outcomes []string
				results := s.replay(t, request, "")
				for _, result := range results {
					outcomes = append(outcomes, string(result.Outcome))
				}
				if strings.Join(outcomes, " ") != c.want || !strings.Contains(results[0].Reason, c.reason) {
					t.Fatalf("with dry run %v, got %+v, want %s: %s", request.DryRun, results, c.want, c.reason)
				}
			}
			if stored := s.count(t, bucket); stored != c.stored {
				t.Errorf("%d documents are stored, want %d", stored, c.stored)
			}
		})
	}
}

func TestAnEntryOfAnEarlierBucketIsReplayedOnlyIfItIsSingledOut(t *testing.T) {
	s := newSite(t)
	s.addBucket(t, "photos")
	entry := newEntry("stale", parked.Parked, string(sample.Object{Bucket: "photos", Name: "cat"}.Put()))
	entry.Cause = parked.EarlierBucket
	s.park(t, entry)
	for name, c := range map[string]struct {
		choice  triage.Choice
		applied bool
	}{
		"among all":     {},
		"by its bucket": {choice: triage.Choice{Buckets: []string{"photos"}}},
		"by its id":     {triage.Choice{Names: []string{entry.ID}}, true},
		"by its record": {triage.Choice{Names: []string{"0:0"}}, true},
		"by its cause":  {triage.Choice{Cause: "earlier-bucket"}, true},
	} {
		if results := s.replay(t, replay.Request{Choice: c.choice, DryRun: true}, ""); len(results) != 1 || results[0].Applied != c.applied {
			t.Errorf("%s: got %+v", name, results)
		}
	}
}

func TestARestoredCopyNeedsForceOnlyWhereTheModeSendsItElsewhere(t *testing.T) {
	s := newSite(t)
	s.addBucket(t, "photos")
	original, err := object.EncodeVersionID(sample.VersionID(1))
	check(t, err)
	put := string(sample.Object{Bucket: "photos", Name: "cat", Version: 2}.Put())
	s.park(t, newEntry("restored", parked.Parked, strings.Replace(put, `"content-length":`, `"x-amz-meta-scal-version-id":"`+original+`","content-length":`, 1)))
	for name, declined := range map[string]bool{"ingestion": true, "dr": false} {
		s.settings.Flags.Mode = name
		if got := s.replay(t, replay.Request{DryRun: true}, "")[0]; got.Applied == declined || strings.Contains(got.Reason, "restored copy") != declined {
			t.Errorf("in %s mode, got %+v", name, got)
		}
	}
}
