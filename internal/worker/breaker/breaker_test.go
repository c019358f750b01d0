package breaker

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"mongo-processor/config"
)

// script is a probe that fails in the rounds marked x, and passes after the last.
type script struct {
	rounds  string
	failing bool
}

func (s *script) passes() bool   { return !s.failing }
func (s *script) String() string { return "script" }

func (s *script) refresh(context.Context) bool {
	s.failing = s.rounds != "" && s.rounds[0] == 'x'
	s.rounds = s.rounds[min(1, len(s.rounds)):]
	return true
}

func scripted(t *testing.T, rounds string, stabilizeAfter int, onChange func(State)) *Breaker {
	t.Helper()
	b, err := New(config.CircuitBreaker{
		Probes:          []config.Probe{{Type: config.ProbeNoop, Constant: true}},
		NominalInterval: 100 * time.Second, TrippedInterval: 10 * time.Second, StabilizingInterval: time.Second,
		StabilizeAfter: stabilizeAfter,
	}, slog.New(slog.DiscardHandler), onChange)
	if err != nil {
		t.Fatal(err)
	}
	b.probes = append(b.probes, &script{rounds: rounds})
	return b
}

func TestStatesFollowTheRoundsEachAtItsOwnInterval(t *testing.T) {
	for _, c := range []struct {
		rounds         string
		stabilizeAfter int
		want           []string
	}{
		{"...", 2, nil},
		{"x", 2, []string{"0 tripped", "10 stabilizing", "11 nominal"}},
		{"x", 1, []string{"0 tripped", "10 stabilizing", "11 nominal"}},
		{".xx", 4, []string{"100 tripped", "120 stabilizing", "123 nominal"}},
		{"x..x", 3, []string{"0 tripped", "10 stabilizing", "12 tripped", "22 stabilizing", "24 nominal"}},
		{"x..x", 2, []string{"0 tripped", "10 stabilizing", "11 nominal", "111 tripped", "121 stabilizing", "122 nominal"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			start := time.Now()
			var got []string
			b := scripted(t, c.rounds, c.stabilizeAfter, func(s State) {
				got = append(got, fmt.Sprint(time.Since(start).Seconds(), s))
			})
			b.Check(ctx)
			b.Run(ctx)
			if !slices.Equal(got, c.want) {
				t.Errorf("%s, after %d: got %q, want %q", c.rounds, c.stabilizeAfter, got, c.want)
			}
		})
	}
}

func (s State) String() string { return [...]string{"nominal", "stabilizing", "tripped"}[s] }
