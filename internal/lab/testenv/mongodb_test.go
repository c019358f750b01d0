package testenv

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/internal/lab/mongod"
)

func TestMain(m *testing.M) { Main(m) }

const (
	codeUnauthorized   = 13
	codeOutOfDiskSpace = 14031
)

// things connects as the code under test would.
func things(t *testing.T, uri, database string) *mongo.Collection {
	t.Helper()
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	must(t, "connect", err)
	t.Cleanup(func() { _ = client.Disconnect(t.Context()) })
	return client.Database(database).Collection("things")
}

func insert(ctx context.Context, c *mongo.Collection) error {
	_, err := c.InsertOne(ctx, bson.D{})
	return err
}

func insertInTransaction(t *testing.T, c *mongo.Collection) {
	t.Helper()
	session, err := c.Database().Client().StartSession()
	must(t, "start a session", err)
	defer session.EndSession(t.Context())
	_, err = session.WithTransaction(t.Context(), func(ctx context.Context) (any, error) { return nil, insert(ctx, c) })
	must(t, "insert in a transaction", err)
}

func wantThings(t *testing.T, d *Database, want int64) {
	t.Helper()
	got, err := d.DB.Collection("things").CountDocuments(t.Context(), bson.D{})
	if err != nil || got != want {
		t.Fatalf("counted %d documents (%v), want %d", got, err, want)
	}
}

func wantCode(t *testing.T, err error, code int) {
	t.Helper()
	if serverErr, ok := errors.AsType[mongo.ServerError](err); !ok || !serverErr.HasErrorCode(code) {
		t.Fatalf("got %v, want error code %d", err, code)
	}
}

func TestDatabasesShareAServerButNoDocuments(t *testing.T) {
	a, b := MongoDB(t), MongoDB(t)
	if a.Addr() != b.Addr() {
		t.Errorf("servers are %s and %s, want one", a.Addr(), b.Addr())
	}
	insertInTransaction(t, things(t, a.URI, a.Name))
	wantThings(t, a, 1)
	wantThings(t, b, 0)
}

func TestAFailPointDisturbsOnlyItsOwnURIUntilItIsOff(t *testing.T) {
	a, b := MongoDB(t), MongoDB(t)
	victim := things(t, a.URI, a.Name)
	failPoint := a.FailPoint(t, Failure{Commands: []string{"insert"}, ErrorCode: codeOutOfDiskSpace})

	wantCode(t, insert(t.Context(), victim), codeOutOfDiskSpace)
	must(t, "insert as another test", insert(t.Context(), things(t, b.URI, b.Name)))
	must(t, "insert as the test itself", insert(t.Context(), a.DB.Collection("things")))
	if hits := failPoint.Hits(); hits != 1 {
		t.Errorf("%d hits, want 1", hits)
	}
	failPoint.Off()
	must(t, "insert after the failure", insert(t.Context(), victim))
}

func TestParallelTestsTakeTurnsAtTheFailPoint(t *testing.T) {
	for _, name := range []string{"first", "second", "third"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := MongoDB(t)
			c := things(t, d.URI, d.Name)
			replaced := d.FailPoint(t, Failure{Commands: []string{"find"}, CloseConnection: true})
			failPoint := d.FailPoint(t, Failure{Commands: []string{"insert"}, Times: 1, Block: time.Millisecond, ErrorCode: codeOutOfDiskSpace})
			replaced.Off()
			wantCode(t, insert(t.Context(), c), codeOutOfDiskSpace)
			failPoint.WaitForHits(1)
			must(t, "insert again", insert(t.Context(), c))
		})
	}
}

func TestACutProxyIsAnOutageUntilRestored(t *testing.T) {
	d := MongoDB(t)
	proxy := NewProxy(t, d.Addr())
	c := things(t, d.URIVia(t, proxy.Addr()), d.Name)
	insertInTransaction(t, c)

	proxy.Cut()
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if insert(ctx, c) == nil {
		t.Fatal("an insert went through a cut proxy")
	}
	proxy.Restore()
	insertInTransaction(t, c)
	wantThings(t, d, 2)
}

func TestAStandaloneKeepsItsDataAcrossARestart(t *testing.T) {
	t.Parallel()
	d := Standalone(t)
	must(t, "insert", insert(t.Context(), things(t, d.URI, d.Name)))
	node := d.Cluster.Members()[0]
	must(t, "stop", node.Stop(t.Context()))
	if node.Running() {
		t.Fatal("the node runs after Stop")
	}
	must(t, "restart", node.Restart(t.Context()))
	wantThings(t, d, 1)
}

func TestThreeNodesReplaceAKilledPrimary(t *testing.T) {
	t.Parallel()
	d := ThreeNodes(t)
	ctx := requestContext(t)
	c := things(t, d.URI, d.Name)
	insertInTransaction(t, c)
	old, err := d.Cluster.Primary(ctx)
	must(t, "find the primary", err)

	old.Kill()
	elected, err := d.Cluster.Primary(ctx)
	if err != nil || elected == old {
		t.Fatalf("no new primary: %v", err)
	}
	insertInTransaction(t, c)
	wantThings(t, d, 2)
}

func TestAPlainUserWritesThroughEitherRouterButOnlyToItsDatabase(t *testing.T) {
	t.Parallel()
	d := Dedicated(t, mongod.Options{Topology: mongod.ShardedTwoRouters, Auth: true})
	for _, router := range d.Cluster.Routers() {
		insertInTransaction(t, things(t, d.URIVia(t, router.Addr()), d.Name))
	}
	wantThings(t, d, 2)
	wantCode(t, insert(t.Context(), things(t, d.URI, "other")), codeUnauthorized)

	failPoint := d.FailPoint(t, Failure{Commands: []string{"insert"}, ErrorCode: codeOutOfDiskSpace})
	wantCode(t, insert(t.Context(), things(t, d.URI, d.Name)), codeOutOfDiskSpace)
	failPoint.WaitForHits(1)
}

func TestAServerWithAuthRefusesStrangers(t *testing.T) {
	t.Parallel()
	d := WithAuth(t)
	insertInTransaction(t, things(t, d.URI, d.Name))
	wantCode(t, insert(t.Context(), things(t, "mongodb://"+d.Addr(), d.Name)), codeUnauthorized)
}

func TestAServerWithTLSRefusesPlainConnections(t *testing.T) {
	t.Parallel()
	d := TLS(t)
	insertInTransaction(t, things(t, d.URI, d.Name))
	plain := things(t, "mongodb://"+d.Addr()+"/?serverSelectionTimeoutMS=300", d.Name)
	if insert(t.Context(), plain) == nil {
		t.Error("an insert went through without TLS")
	}
}

func TestAMissingMongodSkipsExceptInCI(t *testing.T) {
	for ci, want := range map[string]string{"": "--- SKIP", "true": "--- FAIL"} {
		p := Command{
			Path: testProgram(t),
			Args: []string{"-test.v", "-test.run=^TestDatabasesShareAServerButNoDocuments$"},
			Env:  []string{"MONGOD=", "PATH=" + t.TempDir(), "CI=" + ci},
		}.Start(t)
		p.Wait(time.Minute)
		if output := p.Output(); !strings.Contains(output, want) || !strings.Contains(output, "install MongoDB") {
			t.Errorf("with CI=%q, want %q and advice", ci, want)
		}
	}
}
