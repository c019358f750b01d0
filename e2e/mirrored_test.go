package e2e

import (
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/lab/traces"
	"mongo-processor/internal/store/sink"
)

// mirror makes the site an empty mirror of production.
func (s *site) mirror(production *testenv.Database) {
	s.t.Helper()
	s.set(`"mode": "mirror", "source": {"uri": ` + s.quote(production.URI) + `}`)
	s.check(s.db.DB.Collection(sink.Metastore).Drop(s.t.Context()))
}

// wantMirrorOf checks that the sink equals production and that nothing is parked or waiting, and only then asks verify.
func (s *site) wantMirrorOf(production *testenv.Database) {
	s.t.Helper()
	want, err := traces.Load(s.t.Context(), production.DB)
	s.check(err)
	got, err := traces.Load(s.t.Context(), s.db.DB)
	s.check(err)
	if differences := traces.Compare(want, got); len(differences) > 0 {
		s.t.Errorf("%d differences, such as:\n%v", len(differences), differences[:min(len(differences), 10)])
	}
	if s.count(parkedStore) != 0 {
		s.t.Errorf("entries are parked or waiting:\n%.5000s", s.run(0, "parked", "list").Output())
	}
	wantText(s.t, s.run(0, "verify", "--settle", "0", "--all").Output(), "the sink matches the source")
}

// captured is a mirror whose topic capture feeds from production.
type captured struct {
	*site
	production *testenv.Database
}

func newCaptured(t *testing.T) *captured {
	t.Helper()
	return newCapturedOn(t, testenv.MongoDB(t), testenv.MongoDB(t))
}

func newCapturedOn(t *testing.T, production, db *testenv.Database) *captured {
	t.Helper()
	c := &captured{site: newSiteOn(t, db, testenv.Kafka(t, 3)), production: production}
	c.mirror(production)
	return c
}

func (c *captured) replay(writes []traces.Write) {
	c.t.Helper()
	unjournalled := c.production.DB.Client().Database(c.production.Name, options.Database().SetWriteConcern(writeconcern.W1()))
	c.check(traces.Trace{Writes: writes}.Replay(c.t.Context(), unjournalled))
}

// wantMirrored applies the topic first.
func (c *captured) wantMirrored() {
	c.t.Helper()
	c.catchUp()
	c.wantMirrorOf(c.production)
}
