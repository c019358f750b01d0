package proxy_test

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"mongo-processor/internal/lab/testenv"
)

// serve sends the text on every connection, and closes it.
func serve(t *testing.T, text string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, text)
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestTargetsTakeTurnsAndAnswersArriveLateAndWhole(t *testing.T) {
	const roundTrip = 30 * time.Millisecond
	short, long := "first", strings.Repeat("0123456789", 100_000)
	proxy := testenv.NewProxy(t, serve(t, short), serve(t, long))
	proxy.Delay(roundTrip)
	for _, want := range []string{short, long, short} {
		began := time.Now()
		conn, err := net.Dial("tcp", proxy.Addr())
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(conn)
		_ = conn.Close()
		if took := time.Since(began); err != nil || string(got) != want || took < roundTrip {
			t.Errorf("got %d bytes after %v (%v), want %d after %v or more", len(got), took, err, len(want), roundTrip)
		}
	}
}
