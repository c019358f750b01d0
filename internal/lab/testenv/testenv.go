// Package testenv gives tests real servers on loopback, and the means to disturb them.
//
// Whatever a function here makes is removed when the test ends, and a failure
// to make it ends the test.
package testenv

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"
)

const (
	pollInterval = 20 * time.Millisecond

	// requestTimeout turns a hang into a failure that names its step.
	requestTimeout = time.Minute
)

// Eventually waits until the condition holds, and ends the test if it does not
// in time. what completes the sentence "timed out waiting for …".
func Eventually(t testing.TB, timeout time.Duration, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for !condition() {
		if time.Now().After(deadline) {
			t.Fatalf("timed out after %v waiting for %s", timeout, what)
		}
		time.Sleep(pollInterval)
	}
}

func must(t testing.TB, step string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", step, err)
	}
}

// requestContext does not derive from the test's, which ends before cleanups run.
func requestContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	t.Cleanup(cancel)
	return ctx
}

func uniqueName(prefix string) string {
	return prefix + strings.ToLower(rand.Text()[:12])
}
