// Package probe serves liveness, readiness and metrics on Backbeat's routes.
package probe

import (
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

// Listen binds addr, a host and port, and serves in the background until stop, which
// also drops the open connections. ready is called concurrently and must not block.
func Listen(addr string, ready func() bool, metrics http.Handler) (bound string, stop func(), _ error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return "", nil, fmt.Errorf("start the probe server: %w", err)
	}
	return listener.Addr().String(), serve(listener, ready, metrics), nil
}

func serve(listener net.Listener, ready func() bool, metrics http.Handler) (stop func()) {
	routes := http.NewServeMux()
	// Whatever a restart would mend ends the process, so one that answers is live.
	routes.Handle("GET /_/live", answer(func() bool { return true }))
	routes.Handle("GET /_/ready", answer(ready))
	routes.Handle("GET /metrics", metrics)
	routes.Handle("GET /_/monitoring/metrics", metrics)

	server := &http.Server{
		Handler:           routes,
		ReadHeaderTimeout: readTimeout,
		ReadTimeout:       readTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
	}
	go server.Serve(listener)            //nolint:errcheck // it outlasts passing faults, and ends with Close
	return func() { _ = server.Close() } // the process is ending
}

func answer(check func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		body := "OK"
		if !check() {
			body = unhealthy
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, body) // it fails only if the client has gone
	}
}
