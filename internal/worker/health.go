package worker

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/cenkalti/backoff/v5"

	"mongo-processor/internal/observe/logging"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/sink"
)

// health is whether one thing works. It logs failures at a bounded rate.
type health struct {
	failing, recovered string
	throttle           *logging.Throttle
	down               atomic.Bool
}

func newHealth(log *slog.Logger, failing, recovered string) *health {
	return &health{failing: failing, recovered: recovered, throttle: logging.NewThrottle(log, slog.LevelError)}
}

func (h *health) ok() bool { return !h.down.Load() }

// note records how an attempt went, unless ctx cut it short.
func (h *health) note(ctx context.Context, err error) {
	if err != nil && ctx.Err() != nil {
		return
	}
	h.down.Store(err != nil)
	if err != nil {
		h.throttle.Failed(h.failing, "error", sink.Cause(err))
	} else {
		h.throttle.Recovered(h.recovered)
	}
}

func (w *Worker) newBackoff() *backoff.ExponentialBackOff {
	b := w.cfg.Backoff
	return &backoff.ExponentialBackOff{InitialInterval: b.Min, MaxInterval: b.Max, Multiplier: b.Factor, RandomizationFactor: b.Jitter}
}

// persist calls attempt until it succeeds, fails in a way that isFinal, or ctx ends.
func (w *Worker) persist(ctx context.Context, h *health, isFinal func(error) bool, attempt func(context.Context) error) error {
	for pause := w.newBackoff(); ; {
		err := attempt(ctx)
		if err != nil && ctx.Err() == nil && isFinal(err) {
			return err
		}
		h.note(ctx, err)
		if err == nil {
			return nil
		}
		if err := batch.Sleep(ctx, pause.NextBackOff()); err != nil {
			return err
		}
	}
}
