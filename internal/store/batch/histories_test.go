package batch_test

import (
	"fmt"
	"slices"
	"testing"

	"mongo-processor/config"
	"mongo-processor/internal/lab/conformance"
	"mongo-processor/internal/lab/model"
	"mongo-processor/internal/lab/testenv"
)

func TestRandomHistoriesEndRightOnAServerWithoutBulkWrite(t *testing.T) {
	t.Parallel()
	db := testenv.OneNode(t)
	cfg, err := config.ParseMongoURI(db.URI)
	if err != nil {
		t.Fatal(err)
	}
	scratch, err := conformance.NewScratch(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { want(t, "closing", scratch.Close(), nil) }()
	const commandNotSupported = 115
	fail := db.FailPoint(t, testenv.Failure{Commands: []string{"bulkWrite"}, ErrorCode: commandNotSupported})

	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c, err := conformance.Parse(model.Generate(seed, model.Options{Buckets: 3, Objects: 4, Entries: 120}).Fixture)
			if err != nil {
				t.Fatal(err)
			}
			batches := slices.Collect(slices.Chunk(c.Values(conformance.AsObject), 10*int(1+seed)))
			differences, err := c.RunBatches(t.Context(), scratch, batches)
			if err != nil || len(differences) > 0 {
				t.Errorf("error %v, differences %v", err, differences)
			}
		})
	}
	want(t, "attempts at bulkWrite", fail.Hits(), 1)
}
