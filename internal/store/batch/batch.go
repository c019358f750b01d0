// Package batch applies a batch in one MongoDB transaction: its checkpoints,
// its documents, and the parked entries, history and feedback that go with them.
// Every command that changes a bucket does so through it.
package batch

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/config"
	"mongo-processor/internal/store/feedback"
	"mongo-processor/internal/store/history"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/store/sink"
	"mongo-processor/mode"
	"mongo-processor/processor"
)

// Item is one step of a batch, and where it came from.
type Item struct {
	Step processor.Step
	// Record is the Kafka record behind the step. Without one, a step that is
	// parked is only reported: nothing is stored for it.
	Record *kgo.Record
	// Parked is the entry that the step tries again. It leaves the store if it applies.
	Parked *parked.Entry

	// suspect marks one of several steps of which MongoDB refused one.
	suspect bool
	// settles marks a step that finishes an earlier batch, and is no later entry.
	settles bool
}

// Settling returns the items that finish what a batch left unsettled.
func Settling(objects []sink.Object) []*Item {
	items := make([]*Item, len(objects))
	for i, o := range objects {
		items[i] = &Item{Step: processor.Settle(o.Bucket, o.Name), settles: true}
	}
	return items
}

// Retry returns the item that tries a parked entry again, with its own value or a corrected one.
func Retry(entry *parked.Entry, value []byte) *Item {
	return &Item{Step: processor.Read(value), Record: entry.Record(), Parked: entry}
}

// Batch is the work of one transaction.
type Batch struct {
	Items []*Item
	// Advances fence the batch and move its partitions on. A batch with any is a
	// worker's, and obeys the hold.
	Advances []sink.Advance
}

// Entries counts the items that a smaller batch could leave out. Those from
// Settling go into a worker's next batch whatever its size.
func (b Batch) Entries() (count int) {
	for _, item := range b.Items {
		if !item.settles {
			count++
		}
	}
	return count
}

// Applied is a committed batch.
type Applied struct {
	// Results parallel the items.
	Results []processor.Result
	// Unsettled must go into a further batch, by Settling. A worker's are on its first checkpoint too.
	Unsettled []sink.Object
}

// Options are what all of a command's batches share.
type Options struct {
	Processor *processor.Processor
	// Mode is the name of the processor's, which parked entries record.
	Mode string
	// Origin names the command in the history, such as "run" or "apply".
	Origin string
	// Feedback answers consumed records through the outbox.
	Feedback bool
	// History is the retention. With none, writing breaks the sink's history,
	// unless FollowHistory asks to record whenever the sink has one.
	History       time.Duration
	FollowHistory bool
	Log           *slog.Logger
}

// NewOptions returns the options that a configuration asks for. A command with
// no configuration file has said nothing of the history, so it follows the sink.
func NewOptions(cfg *config.Config, origin string, log *slog.Logger) (Options, error) {
	chosen, err := mode.ByName(cfg.Mode, cfg.Locations)
	if err != nil {
		return Options{}, err
	}
	sites := map[string]string{}
	for _, site := range cfg.Sites {
		sites[site.Site] = site.Type
	}
	var warned sync.Map
	warn := func(site string) {
		if _, again := warned.LoadOrStore(site, true); !again {
			log.Warn("a replication rule names a site that is not in extensions.replication.destination.bootstrapList; it is taken not to be a cloud site", "site", site)
		}
	}
	return Options{
		Processor: &processor.Processor{Mode: chosen, Sites: sites, OnUnlistedSite: warn},
		Mode:      cfg.Mode, Origin: origin, Feedback: cfg.FeedbackTopic != "",
		History: cfg.HistoryRetention, FollowHistory: cfg.File == "", Log: log,
	}, nil
}

// SetUp creates our collections, and must succeed before the first batch.
func SetUp(ctx context.Context, s *sink.Sink, options Options) error {
	if options.History > 0 {
		if err := history.NewStore(s).SetUp(ctx, options.History); err != nil {
			return err
		}
	}
	if options.Feedback {
		if err := feedback.NewOutbox(s).SetUp(ctx); err != nil {
			return err
		}
	}
	if err := s.SetUp(ctx); err != nil {
		return err
	}
	return parked.NewStore(s).SetUp(ctx)
}
