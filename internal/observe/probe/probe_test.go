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

func listen(t *testing.T, ready func() bool) (addr string) {
	t.Helper()
	addr, stop, err := Listen("127.0.0.1:0", ready, someMetrics)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return addr
}

func TestRoutesAnswerAsBackbeatsDo(t *testing.T) {
	var ready atomic.Bool
	addr := listen(t, ready.Load)
	const refused = `503 {"errorType":"ServiceUnavailable","errorMessage":"unhealthy"}`
	for _, c := range []struct {
		ready              bool
		method, path, want string
	}{
		{false, "GET", "/_/live", "200 OK"},
		{true, "GET", "/_/ready", "200 OK"},
		{false, "GET", "/_/ready", refused},
		{false, "GET", "/metrics", "200 up 1"},
		{false, "GET", "/_/monitoring/metrics", "200 up 1"},
		{true, "GET", "/", "404 404 page not found\n"},
		{true, "POST", "/_/live", "405 Method Not Allowed\n"},
	} {
		ready.Store(c.ready)
		request, err := http.NewRequestWithContext(t.Context(), c.method, "http://"+addr+c.path, nil)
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
	addr := listen(t, nil)
	if _, _, err := Listen(addr, nil, someMetrics); err == nil || !strings.Contains(err.Error(), addr) {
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
		defer serve(listener, nil, someMetrics)()
		client, accepted := net.Pipe()
		listener <- accepted
		start := time.Now()
		if _, err := io.ReadAll(client); err != nil || time.Since(start) != readTimeout {
			t.Errorf("dropped after %v, %v", time.Since(start), err)
		}
	})
}
