package replay_test

import (
	"cmp"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/config"
	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/ops/replay"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/store/sink"
	"mongo-processor/mode"
	"mongo-processor/object"
	"mongo-processor/processor"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Each case is one entry for the object "k" of a bucket of its own, which "BUCKET" stands for.
func TestWhatAReplayAppliesAndWhatItDeclines(t *testing.T) {
	const (
		put      = `{"bucket":"BUCKET","key":"k","value":{"content-md5":"a"}}`
		envelope = `{"schema":null,"payload":` + put + `}`
		empty    = `{"bucket":"BUCKET","key":"k","value":{}}`
		prefixed = `{"bucket":"BUCKET","key":"\u007fMk","value":{"key":"k"}}`
	)
	cases := map[string]struct {
		state                    parked.State
		value, corrected         string
		unreadable, force, early bool
		want                     processor.Outcome
		reason                   string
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
		"now-skipped": {value: `{"bucket":"__usersbucket","key":"k","value":{}}`, want: processor.Skipped},
	}

	ctx, db := t.Context(), testenv.MongoDB(t)
	server, err := config.ParseMongoURI(db.URI)
	check(t, err)
	s, err := sink.Connect(ctx, server, "test")
	check(t, err)
	t.Cleanup(s.Close)
	options := batch.Options{Processor: &processor.Processor{Mode: mode.DR{}}, Origin: "replay"}
	check(t, batch.SetUp(ctx, s, options))
	writer, err := batch.NewWriter(s, options)
	check(t, err)
	t.Cleanup(writer.Close)
	store := parked.NewStore(s)

	for bucket, c := range cases {
		t.Run(bucket, func(t *testing.T) {
			if !c.early {
				_, err := db.DB.Collection(sink.Metastore).InsertOne(ctx, sample.Bucket(bucket, object.V1))
				check(t, err)
			}
			value := []byte(strings.ReplaceAll(c.value, "BUCKET", bucket))
			entry := &parked.Entry{
				ID: bucket, Format: sink.Format, State: cmp.Or(c.state, parked.Parked), Topic: "entries", RecordTime: time.Now(), Value: value, Length: len(value),
			}
			if address := processor.Read(value).Address(); !c.unreadable {
				entry.Bucket, entry.Name, entry.VersionIDs = address.Bucket, address.Name, address.VersionIDs
			}
			check(t, store.Put(ctx, []*parked.Entry{entry}))

			filter := parked.Filter{IDs: []string{entry.ID}}
			for _, r := range []*replay.Replay{replay.NewDryRun(s, options.Processor), replay.New(s, options.Processor, writer)} {
				if r.Force = c.force; c.corrected != "" {
					r.Value = []byte(strings.ReplaceAll(c.corrected, "BUCKET", bucket))
				}
				var results []replay.Result
				check(t, r.Run(ctx, filter, func(result replay.Result) error {
					results = append(results, result)
					return nil
				}))
				if len(results) != 1 || results[0].Outcome != c.want || !strings.Contains(results[0].Reason, c.reason) {
					t.Fatalf("got %+v, want %s: %s", results, c.want, c.reason)
				}
			}

			left, err := store.Find(ctx, filter, parked.Whole)
			check(t, err)
			stored, err := db.DB.Collection(bucket).CountDocuments(ctx, bson.M{"_id": object.V1.DocumentID("k", "")})
			check(t, err)
			if isDeclined := c.reason != ""; (len(left) == 1) != isDeclined || (stored == 1) != (c.want == processor.Written) {
				t.Errorf("%d entries are left, and %d documents stored", len(left), stored)
			}
		})
	}
}
