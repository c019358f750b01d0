package main

import (
	"testing"

	"mongo-processor/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
