package breaker

import "context"

// Check evaluates the probes once, and trips the breaker if any fails. It is for
// a caller that must know the state before it starts, and must not run beside Run.
func (b *Breaker) Check(ctx context.Context) {
	if failures := b.evaluate(ctx); len(failures) > 0 && ctx.Err() == nil {
		b.enter(Tripped, failures)
	}
}
