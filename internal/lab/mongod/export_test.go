package mongod

import "testing"

// OfferPortFirst makes the next server try this port before random ones.
func OfferPortFirst(t *testing.T, port int) {
	original := randomPort
	t.Cleanup(func() { randomPort = original })
	randomPort = func() int {
		randomPort = original
		return port
	}
}
