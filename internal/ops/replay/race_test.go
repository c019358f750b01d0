package replay

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"mongo-processor/config"
	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/ops/job"
	"mongo-processor/internal/ops/triage"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/store/sink"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// In each case the first of two entries changes between the replay's reading and its write.
func TestAnEntryThatChangesDuringAReplayIsJudgedAfresh(t *testing.T) {
	for name, c := range map[string]struct {
		was, becomes parked.State
		want         processor.Outcome
		reason       string
	}{
		"taken by another":   {was: parked.Waiting, want: Gone, reason: "has just applied or discarded it"},
		"superseded":         {parked.Parked, parked.Superseded, "superseded", "would undo it"},
		"parked by a worker": {parked.Waiting, parked.Parked, processor.Parked, "the worker's verdict"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, db := t.Context(), testenv.MongoDB(t)
			var entries []*parked.Entry
			for i, name := range []string{"changed", "other"} {
				value := sample.Object{Bucket: "photos", Name: name}.Put()
				entries = append(entries, &parked.Entry{
					ID: name, Format: sink.Format, State: c.was, Order: int64(i), Value: value, Length: len(value), Bucket: "photos", Name: name,
				})
			}
			var results []Result
			env := job.Env{Stderr: t.Output(), Settings: config.Sources{Flags: config.Flags{Mode: "dr", MongoDB: db.URI}}}
			err := triage.With(ctx, env, config.NeedSink|config.NeedPipeline, triage.Choice{}, func(chosen triage.Chosen) error {
				_, recordErr := db.DB.Collection(sink.Metastore).InsertOne(ctx, sample.Bucket("photos", object.V1))
				r, err := newReplay(ctx, chosen, Request{}, nil)
				if err := errors.Join(recordErr, err, chosen.Store.Put(ctx, entries)); err != nil {
					return err
				}
				change := sync.OnceValue(func() error {
					if c.becomes == "" {
						return chosen.Store.Take(ctx, entries[:1])
					}
					entries[0].State, entries[0].Error = c.becomes, "the worker's verdict"
					return chosen.Store.Put(ctx, entries[:1])
				})
				apply := r.apply
				r.apply = func(ctx context.Context, items []*batch.Item) ([]processor.Result, error) {
					if err := change(); err != nil {
						return nil, err
					}
					return apply(ctx, items)
				}
				return r.run(ctx, chosen.Filter, func(result Result) error {
					results = append(results, result)
					return nil
				})
			})
			if err != nil || len(results) != 2 || results[0].Outcome != c.want || !strings.Contains(results[0].Reason, c.reason) || !results[1].Applied {
				t.Errorf("got %+v, %v", results, err)
			}
		})
	}
}
