package conformance_test

import (
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/config"
	"mongo-processor/fixtures"
	"mongo-processor/internal/lab/conformance"
	"mongo-processor/internal/lab/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func runAll(t *testing.T, sink conformance.Sink) {
	cases, err := conformance.LoadFS(fixtures.FS)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			failure, err := c.Run(t.Context(), sink)
			if err != nil {
				t.Fatal(err)
			}
			if failure != nil {
				for _, difference := range failure.Differences {
					t.Errorf("%s: %s", failure.Run, difference)
				}
			}
		})
	}
}

func TestEveryCasePassesInMemory(t *testing.T) { runAll(t, &conformance.Memory{}) }

func TestEveryCasePassesOnMongoDB(t *testing.T) {
	server, err := config.ParseMongoURI(testenv.MongoDB(t).URI)
	if err != nil {
		t.Fatal(err)
	}
	scratch, err := conformance.NewScratch(t.Context(), server)
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := scratch.Close(); err != nil {
			t.Error(err)
		}
	}()
	runAll(t, scratch)
}

func TestASharedDatabaseIsCheckedCaseByCaseAndForStrays(t *testing.T) {
	ctx, db := t.Context(), testenv.MongoDB(t).DB
	c := parse(t, `{name: n, mode: dr, entries: [], buckets: [{_id: b}],
stored: {b: [{_id: k, value: {n: 1}}]}, want: {b: [{_id: k, value: {n: 2}}]}}`)
	if err := c.Seed(ctx, db); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"other", "__processor_parked"} {
		if _, err := db.Collection(name).InsertOne(ctx, bson.D{}); err != nil {
			t.Fatal(err)
		}
	}
	want := []conformance.Difference{{Where: `b "k"`, Field: "value.n", Want: "2", Got: "1"}}
	if got, err := c.Check(ctx, db); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := conformance.Strays(ctx, db, c); err != nil || !slices.Equal(got, []string{"other"}) {
		t.Errorf("got strays %q, %v", got, err)
	}
}
