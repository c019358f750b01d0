package mongod_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mongo-processor/internal/lab/mongod"
	"mongo-processor/internal/lab/testenv"
)

// The topologies are tested through their users, in package testenv.

// wantNothingLeft fails the test if it leaves a temporary file.
func wantNothingLeft(t *testing.T) {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Cleanup(func() {
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("left behind: %v (%v)", left, err)
		}
	})
}

func TestFindPrefersTheVariableToThePath(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	t.Setenv("MONGOD", "")
	if _, err := mongod.Find(); !errors.Is(err, mongod.ErrNotFound) {
		t.Errorf("with neither, got %v, want ErrNotFound", err)
	}

	onPath, named := filepath.Join(dir, "mongod"), filepath.Join(dir, "named")
	if err := errors.Join(os.WriteFile(onPath, nil, 0o700), os.WriteFile(named, nil, 0o700)); err != nil {
		t.Fatal(err)
	}
	for variable, want := range map[string]string{"": onPath, named: named} {
		t.Setenv("MONGOD", variable)
		if got, err := mongod.Find(); got != want {
			t.Errorf("with MONGOD=%q, got %q (%v), want %q", variable, got, err, want)
		}
	}

	t.Setenv("MONGOD", filepath.Join(dir, "missing"))
	if _, err := mongod.Find(); err == nil || !strings.Contains(err.Error(), "missing") {
		t.Errorf("with a wrong MONGOD, got %v, want an error that names it", err)
	}
}

func TestAServerMovesOffATakenPortAndStopRemovesIt(t *testing.T) {
	testenv.RequireMongod(t)
	wantNothingLeft(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = taken.Close() }()
	mongod.OfferPortFirst(t, taken.Addr().(*net.TCPAddr).Port)

	cluster, err := mongod.Start(t.Context(), mongod.Options{})
	if err != nil {
		t.Fatal(err)
	}
	node := cluster.Members()[0]
	if node.Addr() == taken.Addr().String() {
		t.Error("the server claims the taken port")
	}
	if got, want := cluster.URI("zenko"), "mongodb://"+node.Addr()+"/zenko?replicaSet=rs0"; got != want {
		t.Errorf("URI is %s, want %s", got, want)
	}
	if err := errors.Join(cluster.Stop(), cluster.Stop()); err != nil || node.Running() {
		t.Errorf("after Stop: error %v, running %t", err, node.Running())
	}
}

func TestAFailedStartQuotesTheCause(t *testing.T) {
	testenv.RequireMongod(t)
	for cause, args := range map[string][]string{
		"unrecognised option '--no-such-option'": {"--no-such-option"},
		"unknown storage engine: paper":          {"--storageEngine", "paper"},
	} {
		t.Run(args[0], func(t *testing.T) {
			wantNothingLeft(t)
			if _, err := mongod.Start(t.Context(), mongod.Options{Args: args}); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("got %v, want %q", err, cause)
			}
		})
	}
}

func TestACancelledStartLeavesNothing(t *testing.T) {
	testenv.RequireMongod(t)
	wantNothingLeft(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := mongod.Start(ctx, mongod.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
}
