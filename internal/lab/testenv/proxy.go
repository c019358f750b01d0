package testenv

import (
	"testing"

	"mongo-processor/internal/lab/proxy"
)

// Proxy plays distance and outages. For MongoDB, connect with Database.URIVia.
type Proxy = proxy.Proxy

// NewProxy starts a proxy to the targets, each a host and port.
func NewProxy(t testing.TB, targets ...string) *Proxy {
	t.Helper()
	p, err := proxy.Start(targets...)
	must(t, "start a proxy", err)
	t.Cleanup(p.Close)
	return p
}
