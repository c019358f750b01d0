// Package probe serves liveness, readiness and metrics on Backbeat's routes.
package probe

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	// A client that sends or reads nothing must not hold a connection for ever.
	readTimeout  = 5 * time.Second
	writeTimeout = 10 * time.Second
	// Longer than the usual scrape intervals, so that Prometheus keeps its connection.
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 32 << 10

	unhealthy = `{"errorType":"ServiceUnavailable","errorMessage":"unhealthy"}`
)

// Checks answer the probes. They are called concurrently and must not block.
// One that is nil always passes.
type Checks struct {
	// Live reports that a restart would not help.
	Live func() bool
	// Ready reports that both ends are reachable and the group is joined.
	Ready func() bool
}

// Server is a running probe server.
type Server struct {
	http   *http.Server
	addr   string
	served chan struct{}
	err    error // why serving ended; set before served is closed
}

// Listen binds addr, a host and port, and serves in the background until Close.
func Listen(addr string, checks Checks, metrics http.Handler) (*Server, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("start the probe server: %w", err)
	}
	return serve(listener, checks, metrics), nil
}

func serve(listener net.Listener, checks Checks, metrics http.Handler) *Server {
	routes := http.NewServeMux()
	routes.Handle("GET /_/live", answer(checks.Live))
	routes.Handle("GET /_/ready", answer(checks.Ready))
	routes.Handle("GET /metrics", metrics)
	routes.Handle("GET /_/monitoring/metrics", metrics)

	s := &Server{
		http: &http.Server{
			Handler:           routes,
			ReadHeaderTimeout: readTimeout,
			ReadTimeout:       readTimeout,
			WriteTimeout:      writeTimeout,
			IdleTimeout:       idleTimeout,
			MaxHeaderBytes:    maxHeaderBytes,
		},
		addr:   listener.Addr().String(),
		served: make(chan struct{}),
	}
	go func() {
		defer close(s.served)
		s.err = s.http.Serve(listener)
	}()
	return s
}

// Addr returns the host and port that the server is bound to.
func (s *Server) Addr() string { return s.addr }

// Close frees the port and drops open connections.
func (s *Server) Close() error {
	err := s.http.Close()
	<-s.served
	if !errors.Is(s.err, http.ErrServerClosed) {
		return fmt.Errorf("serve probes: %w", s.err)
	}
	if err != nil {
		return fmt.Errorf("stop the probe server: %w", err)
	}
	return nil
}

func answer(check func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		body := "OK"
		if check != nil && !check() {
			body = unhealthy
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, body) // it fails only if the client has gone
	}
}
