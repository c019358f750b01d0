package testenv

import (
	"fmt"
	"os"
	"sync"
	"testing"
)

// shared is what the tests of one package have in common, and Main removes.
var shared struct {
	sync.Mutex
	inMain   bool
	cleanups []func() error
}

// Main runs a package's tests, removes the server and binary that they shared,
// and exits. A package that calls MongoDB or Binary needs:
//
//	func TestMain(m *testing.M) { testenv.Main(m) }
func Main(m *testing.M) {
	shared.inMain = true
	code := m.Run()
	shared.Lock()
	for _, cleanup := range shared.cleanups {
		if err := cleanup(); err != nil {
			fmt.Fprintln(os.Stderr, "clean up after the tests:", err)
			code = 1
		}
	}
	os.Exit(code)
}

func requireMain(t testing.TB) {
	t.Helper()
	if !shared.inMain {
		t.Fatal("this package needs: func TestMain(m *testing.M) { testenv.Main(m) }")
	}
}

func atExit(cleanup func() error) {
	shared.Lock()
	defer shared.Unlock()
	shared.cleanups = append(shared.cleanups, cleanup)
}
