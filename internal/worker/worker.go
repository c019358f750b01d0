// Package worker consumes the topic as one member of a Kafka group, and applies
// what it is assigned to the sink.
//
// Records flow from the poll loop (member.go), which decodes them, through a
// queue for each partition (queue.go), to two lanes (lane.go) that each run one
// transaction at a time. A record leaves its queue only once it is committed.
package worker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/config"
	"mongo-processor/internal/observe/logging"
	"mongo-processor/internal/observe/metrics"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/worker/breaker"
	"mongo-processor/internal/worker/position"
	"mongo-processor/internal/worker/relay"
	"mongo-processor/internal/worker/sitemetrics"
)

// rejoinPause keeps two workers that fence each other from spinning.
const rejoinPause = time.Second

// ErrNotCaughtUp is how a run with UntilCaughtUp ends if it is stopped first.
var ErrNotCaughtUp = errors.New("stopped before catching up")

// Options configure a worker.
type Options struct {
	Config *config.Config
	// Log and Metrics may be nil.
	Log     *slog.Logger
	Metrics *metrics.Metrics
	// UntilCaughtUp ends the run once all that the topic held at the start is
	// applied, committed and answered.
	UntilCaughtUp bool
}

// Worker is one consumer process.
type Worker struct {
	cfg           *config.Config
	log           *slog.Logger
	metrics       *metrics.Metrics
	untilCaughtUp bool
	batchOptions  batch.Options
	breaker       *breaker.Breaker

	// These are set by connect. admin is outside the group.
	admin   *kgo.Client
	sink    *sink.Sink
	writers []*batch.Writer
	initial position.Topic
	// relay and sites are nil when their topics are not configured.
	relay    *relay.Relay
	sites    *sitemetrics.Publisher
	relaying sync.Mutex

	// member is nil while out of the group.
	member                 atomic.Pointer[member]
	everJoined, outboxFull atomic.Bool
	// breakerChecked is set once the breaker's state rests on its probes.
	breakerChecked atomic.Bool
	lag            lag

	kafkaHealth, readHealth, writeHealth, commitHealth *health
	parkings, conflicts, fetchFailures, outboxWaits    *logging.Throttle
}

// New returns a worker that has connected to nothing yet.
func New(options Options) (*Worker, error) {
	w := &Worker{cfg: options.Config, log: options.Log, metrics: options.Metrics, untilCaughtUp: options.UntilCaughtUp}
	if w.log == nil {
		w.log = slog.New(slog.DiscardHandler)
	}
	if w.metrics == nil {
		w.metrics = metrics.New()
	}
	var err error
	w.breaker, err = breaker.New(w.cfg.CircuitBreaker, w.log, func(state breaker.State) { w.metrics.BreakerState(int(state)) })
	if err != nil {
		return nil, err
	}
	w.kafkaHealth = newHealth(w.log, "Kafka is unavailable; retrying", "Kafka is available again")
	w.readHealth = newHealth(w.log, "MongoDB is unavailable; retrying", "MongoDB is available again")
	w.writeHealth = newHealth(w.log, "cannot write to MongoDB; retrying, and nothing is lost", "writing to MongoDB again")
	w.commitHealth = newHealth(w.log, "cannot commit the group's offsets to Kafka; retrying", "committing offsets to Kafka again")
	for _, throttle := range []**logging.Throttle{&w.parkings, &w.conflicts, &w.fetchFailures, &w.outboxWaits} {
		*throttle = logging.NewThrottle(w.log, slog.LevelWarn)
	}
	w.metrics.ObserveLag(w.measureLag)
	return w, nil
}

// Ready reports whether both ends are reachable and the group is joined.
func (w *Worker) Ready() bool {
	m := w.member.Load()
	return m != nil && m.isConsuming() && w.kafkaHealth.ok() && w.readHealth.ok() && w.writeHealth.ok() &&
		(w.relay == nil || w.relay.Reachable())
}

// Run works until ctx ends, and then finishes its batches and returns nil. It
// outlasts any outage; an error is something that only an operator can mend.
func (w *Worker) Run(ctx context.Context) error {
	starting := w.log
	if w.cfg.ModeStated {
		starting = w.log.With("mode", w.cfg.Mode)
	}
	starting.Info("starting", "account", w.cfg.Account, "topic", w.cfg.Topic, "group", w.cfg.GroupID, "mongodb", w.cfg.MongoDB.String())
	for _, warning := range w.cfg.Warnings {
		w.log.Warn(warning)
	}
	// Cancelling this abandons whatever the Kafka clients still have in flight.
	clients, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer w.disconnect(abandon)

	background, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var tasks sync.WaitGroup
	tasks.Go(func() {
		w.breaker.Check(background)
		w.breakerChecked.Store(background.Err() == nil)
		w.breaker.Run(background)
	})
	// Kafka is watched while MongoDB is still awaited, so that the lag shows.
	err := w.connect(ctx, clients, func() { tasks.Go(func() { w.watchKafka(background) }) })
	if err == nil {
		tasks.Go(func() { w.watchSink(background) })
		tasks.Go(func() { w.dropOrphans(background) })
		tasks.Go(func() { w.watchRecoveryPoint(background) })
		if w.sites != nil {
			tasks.Go(func() { w.sites.Run(background) })
		}
		err = w.consume(ctx, &tasks)
	}
	stopBackground()
	defer time.AfterFunc(finishWithin, abandon).Stop()
	tasks.Wait()
	switch stopped := ctx.Err() != nil && errors.Is(err, ctx.Err()); {
	case stopped && w.untilCaughtUp:
		return ErrNotCaughtUp
	case stopped:
		return nil
	default:
		return err
	}
}

// mayWrite is false while the circuit breaker or a full outbox holds consumption.
func (w *Worker) mayWrite() bool {
	return w.breakerChecked.Load() && w.breaker.State() == breaker.Nominal && !w.outboxFull.Load()
}

// chooseOptions settles on the mode, which may be the sink's to say.
func (w *Worker) chooseOptions(ctx context.Context) (err error) {
	if w.batchOptions, err = batch.NewOptions(ctx, w.sink, w.cfg, "run", w.log); err != nil {
		return err
	}
	w.batchOptions.Topic, w.batchOptions.ReplacesMode, w.batchOptions.ReplacesHistory = w.cfg.Topic, true, w.cfg.HistoryStated
	w.log.Info("applying the topic", "mode", w.batchOptions.Mode)
	if placer, ok := w.batchOptions.Processor.Mode.(interface{ RemoteLocations() []string }); ok {
		message := "data in the isCRR locations is still at the source, and follows it until it is localized"
		remote := placer.RemoteLocations()
		if len(remote) == 0 {
			message, remote = "no location is isCRR, so no stored placement will be updated; that is right for a metadata-only site", []string{}
		}
		w.log.Info(message, "isCRR", remote, "locationsFile", w.cfg.LocationsFile)
	}
	return nil
}

// consume is in the group whenever the sink is not paused.
func (w *Worker) consume(ctx context.Context, tasks *sync.WaitGroup) error {
	for {
		if err := w.awaitResume(ctx); err != nil {
			return err
		}
		stopRelay := w.startRelay(ctx, tasks)
		err := w.participate(ctx)
		if errors.Is(err, errCaughtUp) {
			err = w.awaitAnswers(ctx)
		}
		stopRelay()
		switch {
		case errors.Is(err, sink.ErrHeld):
		case errors.Is(err, errRejoin), errors.Is(err, sink.ErrFenced):
			w.log.Warn("rejoining the group to reconcile positions", "reason", err.Error())
			if err := batch.Sleep(ctx, rejoinPause); err != nil {
				return err
			}
			// A restore may have taken our collections' indexes with it. A refusal
			// is final only at the start: now it is one more outage.
			if err := w.setUp(ctx, func(err error) bool { return errors.Is(err, sink.ErrNewerFormat) }); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

func (w *Worker) startRelay(ctx context.Context, tasks *sync.WaitGroup) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	if w.relay != nil {
		tasks.Go(func() {
			// The last run may still be waiting to hear of an answer in flight.
			w.relaying.Lock()
			defer w.relaying.Unlock()
			w.relay.Run(ctx)
		})
	}
	return stop
}

// awaitResume returns once the sink has no hold.
func (w *Worker) awaitResume(ctx context.Context) error {
	for paused := false; ; {
		control, err := w.readControl(ctx)
		switch {
		case err != nil:
		case control.Hold == nil:
			if paused {
				w.log.Info("resumed")
			}
			return nil
		case !paused:
			paused = true
			w.log.Warn(`paused: staying out of the group until "mongo-processor resume"`,
				"since", control.Hold.Since, "by", control.Hold.By, "reason", control.Hold.Reason)
		}
		if errors.Is(err, sink.ErrNewerFormat) {
			return err
		}
		if err := batch.Sleep(ctx, sinkPoll); err != nil {
			return err
		}
	}
}
