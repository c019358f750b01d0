// Package sitemetrics publishes, on Backbeat's metrics topic, how many entries
// each location has had. Zenko's ingestion statistics are built from it.
package sitemetrics

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/internal/observe/logging"
)

const (
	publishInterval = 5 * time.Second
	// Statistics must not hold up a shutdown for long.
	shutdownTimeout = 2 * time.Second
)

// report is the value of one record.
type report struct {
	Timestamp int64  `json:"timestamp"`
	Ops       int    `json:"ops"`
	Extension string `json:"extension"`
	Type      string `json:"type"`
	Site      string `json:"site"`
}

// series is what one record counts.
type series struct {
	site string
	// completed is false for entries that only stop being pending.
	completed bool
}

func (s series) report(ops int, at time.Time) report {
	r := report{Timestamp: at.UnixMilli(), Ops: ops, Extension: "ingestion", Type: "completed", Site: s.site}
	if !s.completed {
		// Zenko adds these ops to the pending count. Backbeat sends them positive, and so raises what it means to lower.
		r.Type, r.Ops = "pendingOnly", -ops
	}
	return r
}

// Publisher adds up entries by location and publishes the sums.
type Publisher struct {
	client   *kgo.Client
	topic    string
	interval time.Duration
	log      *slog.Logger
	failure  *logging.Throttle

	mu      sync.Mutex
	counts  map[series]int // not yet given to the client
	sending int            // ops that the client holds
}

// New returns a publisher to topic. The caller closes client after Run returns.
func New(client *kgo.Client, topic string, log *slog.Logger) *Publisher {
	log = log.With("metricsTopic", topic)
	return &Publisher{
		client:   client,
		topic:    topic,
		interval: publishInterval,
		log:      log,
		failure:  logging.NewThrottle(log, slog.LevelWarn),
		counts:   map[series]int{},
	}
}

// Completed counts entries that changed the sink; those with no location are left
// out. It never waits for Kafka, and is safe for concurrent use.
func (p *Publisher) Completed(site string, ops int) { p.add(series{site, true}, ops) }

// Dismissed is Completed for entries that changed nothing, and are no longer pending either.
func (p *Publisher) Dismissed(site string, ops int) { p.add(series{site, false}, ops) }

func (p *Publisher) add(s series, ops int) {
	if s.site == "" || ops <= 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts[s] += ops
}

// Run publishes every 5 s, and once more when ctx ends, which should therefore
// be after the last count. Counts that Kafka refuses go into the next record.
func (p *Publisher) Run(ctx context.Context) {
	// Records that are on their way must outlive ctx.
	produceCtx, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	ticker := time.NewTicker(p.interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			// The client retries by itself; more records would only pile up behind.
			if sending, _ := p.undelivered(); sending > 0 {
				p.failure.Failed("cannot publish to the metrics topic; the counts are kept", "error", "no answer from Kafka")
			} else {
				p.publish(produceCtx)
			}
		case <-ctx.Done():
			p.publish(produceCtx)
			p.awaitDelivery()
			return
		}
	}
}

func (p *Publisher) publish(ctx context.Context) {
	p.mu.Lock()
	counts := p.counts
	p.counts = map[series]int{}
	for _, ops := range counts {
		p.sending += ops
	}
	p.mu.Unlock()

	now := time.Now()
	for s, ops := range counts {
		value, _ := json.Marshal(s.report(ops, now)) // numbers and text always encode
		p.client.TryProduce(ctx, &kgo.Record{Topic: p.topic, Value: value}, func(_ *kgo.Record, err error) {
			if ctx.Err() == nil {
				p.noteResult(s, ops, err)
			}
		})
	}
}

// noteResult takes the result of one record.
func (p *Publisher) noteResult(s series, ops int, err error) {
	if err != nil {
		p.failure.Failed("cannot publish to the metrics topic; the counts are kept", "error", err)
	} else {
		p.failure.Recovered("publishing to the metrics topic again")
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.counts[s] += ops
	}
	p.sending -= ops
}

func (p *Publisher) awaitDelivery() {
	ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
	defer cancel()
	_ = p.client.Flush(ctx) // the counts show what is left
	if sending, kept := p.undelivered(); sending+kept > 0 {
		p.log.Warn("the last counts did not reach the metrics topic; the entries themselves are applied", "ops", sending+kept)
	}
}

// undelivered returns the ops that the client holds, and those kept for later.
func (p *Publisher) undelivered() (sending, kept int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, ops := range p.counts {
		kept += ops
	}
	return p.sending, kept
}
