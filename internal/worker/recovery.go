package worker

import (
	"context"
	"time"

	"mongo-processor/internal/kafka"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/when"
)

// recoveryPoll is about as often as heartbeats come.
const recoveryPoll = time.Second

// watchRecoveryPoint exports the whole topic's recovery point. In an outage the last one stands, and so ages.
func (w *Worker) watchRecoveryPoint(ctx context.Context) {
	partitions, expected := len(w.initial.Logs), false
	for {
		// Other tasks report either side's failures.
		_ = sink.Within(ctx, answerWithin, func(ctx context.Context) error {
			recovery, control, err := w.sink.Recovery(ctx, w.cfg.Topic, partitions)
			if err == nil {
				expected = recovery.Expected && (control.Hold == nil || control.Hold.Failover == nil)
				w.metrics.SetRecoveryPoint(recovery.Capped(), expected)
			}
			return err
		})
		if when.Sleep(ctx, recoveryPoll) != nil {
			return
		}
		if !expected {
			continue
		}
		if topic, err := kafka.Topic(ctx, w.admin, w.cfg.Topic); err == nil {
			partitions = len(topic.Partitions)
		}
	}
}
