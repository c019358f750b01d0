// Package e2e tests the built binary against MongoDB and Kafka, as an operator runs it.
package e2e

import (
	"testing"

	"mongo-processor/internal/lab/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
