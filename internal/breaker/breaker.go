// Package breaker is Backbeat's circuit breaker: it tells the consumer to pause
// while a figure in Prometheus, such as another consumer's lag, is too high.
package breaker

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"mongo-processor/config"
)

// State is the breaker's position. Its number is the value of s3_circuit_breaker.
type State int

// The states. Consumption is paused in all but Nominal.
const (
	Nominal State = iota
	Stabilizing
	Tripped
)

func (s State) String() string {
	return [...]string{"nominal", "stabilizing", "tripped"}[s]
}

// Breaker starts nominal. State and Wait are safe for concurrent use.
type Breaker struct {
	cfg      config.CircuitBreaker
	log      *slog.Logger
	onChange func(State)
	probes   []probe

	mu      sync.Mutex
	state   State
	nominal chan struct{} // closed while the state is Nominal
}

// New returns a breaker that stays nominal until Run evaluates its probes.
// onChange, if not nil, is called from Run after each change of state.
func New(cfg config.CircuitBreaker, log *slog.Logger, onChange func(State)) (*Breaker, error) {
	b := &Breaker{cfg: cfg, log: log, onChange: onChange, nominal: make(chan struct{})}
	close(b.nominal)
	for i, settings := range cfg.Probes {
		p, err := newProbe(settings, log)
		if err != nil {
			return nil, fmt.Errorf("circuitBreaker.probes[%d]: %w", i, err)
		}
		b.probes = append(b.probes, p)
	}
	return b, nil
}

// State returns the current state.
func (b *Breaker) State() State {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state
}

// Wait returns nil once the breaker is nominal, or ctx's error if ctx ends first.
func (b *Breaker) Wait(ctx context.Context) error {
	b.mu.Lock()
	state, nominal := b.state, b.nominal
	b.mu.Unlock()
	if state == Nominal {
		return nil
	}
	select {
	case <-nominal:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run evaluates the probes until ctx ends. The first round is at once, not after
// an interval, in which a restarted worker could apply a whole backlog.
func (b *Breaker) Run(ctx context.Context) {
	cleanRounds := 0
	for {
		failures := b.evaluate(ctx)
		if ctx.Err() != nil {
			return
		}
		cleanRounds++
		switch state := b.State(); {
		case len(failures) > 0:
			cleanRounds = 0
			b.enter(Tripped, failures)
		case state == Tripped:
			b.enter(Stabilizing, nil)
		case cleanRounds >= b.cfg.StabilizeAfter:
			b.enter(Nominal, nil)
		}
		select {
		case <-time.After(b.interval()):
		case <-ctx.Done():
			return
		}
	}
}

// evaluate runs the probes side by side, and says why each failing one fails.
func (b *Breaker) evaluate(ctx context.Context) (failures []string) {
	var round sync.WaitGroup
	for _, p := range b.probes {
		round.Go(func() { p.refresh(ctx) })
	}
	round.Wait()
	for _, p := range b.probes {
		if !p.passes() {
			failures = append(failures, p.String())
		}
	}
	return failures
}

func (b *Breaker) interval() time.Duration {
	switch b.State() {
	case Tripped:
		return b.cfg.TrippedInterval
	case Stabilizing:
		return b.cfg.StabilizingInterval
	default:
		return b.cfg.NominalInterval
	}
}

func (b *Breaker) enter(state State, failures []string) {
	b.mu.Lock()
	previous := b.state
	b.state = state
	if previous == Nominal && state != Nominal {
		b.nominal = make(chan struct{})
	} else if previous != Nominal && state == Nominal {
		close(b.nominal)
	}
	b.mu.Unlock()
	if state == previous {
		return
	}

	switch state {
	case Tripped:
		b.log.Warn("the circuit breaker has tripped; consumption is paused", "probes", failures)
	case Stabilizing:
		b.log.Info("the circuit breaker is stabilizing; consumption stays paused")
	case Nominal:
		b.log.Info("the circuit breaker is nominal again")
	}
	if b.onChange != nil {
		b.onChange(state)
	}
}
