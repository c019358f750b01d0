package probe

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var someMetrics = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "up 1") })

func listen(t *testing.T, addr string, checks Checks) *Server {
	t.Helper()
	server, err := Listen(addr, checks, someMetrics)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	return server
}

func TestRoutesAnswerAsBackbeatsDo(t *testing.T) {
	var live, ready atomic.Bool
	server := listen(t, "127.0.0.1:0", Checks{Live: live.Load, Ready: ready.Load})
	const refused = `503 {"errorType":"ServiceUnavailable","errorMessage":"unhealthy"}`
	for _, c := range []struct {
		live, ready        bool
		method, path, want string
	}{
		{true, false, "GET", "/_/live", "200 OK"},
		{false, true, "GET", "/_/live", refused},
		{false, true, "GET", "/_/ready", "200 OK"},
		{true, false, "GET", "/_/ready", refused},
		{false, false, "GET", "/metrics", "200 up 1"},
		{false, false, "GET", "/_/monitoring/metrics", "200 up 1"},
		{true, true, "GET", "/", "404 404 page not found\n"},
		{true, true, "POST", "/_/live", "405 Method Not Allowed\n"},
	} {
		live.Store(c.live)
		ready.Store(c.ready)
		request, err := http.NewRequestWithContext(t.Context(), c.method, "http://"+server.Addr()+c.path, nil)
		if err != nil {
			t.Fatal(err)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if got := fmt.Sprintf("%d %s", response.StatusCode, body); err != nil || got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestAPortInUseIsAnErrorThatNamesIt(t *testing.T) {
	addr := listen(t, "127.0.0.1:0", Checks{}).Addr()
	if _, err := Listen(addr, Checks{}, someMetrics); err == nil || !strings.Contains(err.Error(), addr) {
		t.Errorf("got %v", err)
	}
}

// pipeListener accepts in-memory connections, whose deadlines follow synctest's clock.
type pipeListener chan net.Conn

func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
func (l pipeListener) Close() error   { close(l); return nil }

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, open := <-l; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestASilentClientIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener := make(pipeListener)
		server := serve(listener, Checks{}, someMetrics)
		client, accepted := net.Pipe()
		listener <- accepted
		start := time.Now()
		if _, err := io.ReadAll(client); err != nil || time.Since(start) != readTimeout {
			t.Errorf("dropped after %v, %v", time.Since(start), err)
		}
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
}
