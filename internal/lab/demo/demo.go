// Package demo tells a short story through both modes, end to end: an embedded
// broker, the real worker, and what each sink holds after every entry.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"mongo-processor/config"
	"mongo-processor/internal/lab/mongod"
	"mongo-processor/internal/store/parked"
	"mongo-processor/mode"
	"mongo-processor/processor"
)

const (
	topic  = "metadata"
	bucket = "photos"
)

// Options say where the demo runs and prints.
type Options struct {
	Out io.Writer
	// Server is a MongoDB to make scratch databases on. If it is nil the demo
	// starts its own, or does without if there is no mongod.
	Server *config.MongoDB
	// Keep leaves the servers up after the story, until the context ends.
	Keep bool
}

// site is one mode's consumer and sink.
type site interface {
	// catchUp applies all that the topic holds.
	catchUp(ctx context.Context) error
	documents(ctx context.Context) ([]processor.Document, error)
	parked(ctx context.Context) ([]*parked.Entry, error)
	// put writes to the sink as another of Zenko's services would.
	put(ctx context.Context, document processor.Document) error
}

// demo is one run.
type demo struct {
	page     *page
	brokers  []string
	producer *kgo.Client

	ingestion, dr site
	// databases is nil without MongoDB.
	databases  *databases
	ownsServer bool
	// source is what the bucket holds at the source.
	source []processor.Document
	// undo is run last to first.
	undo []func() error
}

// Run tells the story. However it ends, it removes all that it made.
func Run(ctx context.Context, options Options) (err error) {
	d := &demo{page: newPage(options.Out)}
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		err = errors.Join(err, d.cleanUp())
	}()

	d.page.title("mongo-processor demo: one stream of S3 metadata, through both modes")
	if err := d.startKafka(); err != nil {
		return err
	}
	if err := d.startSites(ctx, options.Server); err != nil {
		return err
	}
	if err := d.tell(ctx); err != nil {
		return err
	}
	if options.Keep {
		return d.keep(ctx)
	}
	if err := d.cleanUp(); err != nil {
		return err
	}
	d.page.gap()
	if d.databases == nil {
		d.page.say("Done. Install MongoDB, or give --mongodb URI, to see the same on the real thing.")
	} else {
		d.page.say("Done, and all is cleaned up. With --keep, the servers stay up for you to try commands on.")
	}
	return nil
}

func (d *demo) cleanUp() (err error) {
	for i := len(d.undo) - 1; i >= 0; i-- {
		err = errors.Join(err, d.undo[i]())
	}
	d.undo = nil
	return err
}

func (d *demo) startKafka() error {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topic))
	if err != nil {
		return fmt.Errorf("start the embedded broker: %w", err)
	}
	d.undo = append(d.undo, func() error { cluster.Close(); return nil })
	d.brokers = cluster.ListenAddrs()
	if d.producer, err = kgo.NewClient(kgo.SeedBrokers(d.brokers...), kgo.DefaultProduceTopic(topic)); err != nil {
		return fmt.Errorf("set up the producer: %w", err)
	}
	d.undo = append(d.undo, func() error { d.producer.Close(); return nil })
	d.page.fact("Kafka", fmt.Sprintf("an embedded broker at %s, topic %q", d.brokers[0], topic))
	return nil
}

func (d *demo) startSites(ctx context.Context, server *config.MongoDB) (err error) {
	about := "scratch databases at "
	if server == nil {
		about = "a temporary one-node replica set at "
		server, err = d.startMongoDB(ctx)
	}
	switch {
	case errors.Is(err, mongod.ErrNotFound):
		d.page.fact("MongoDB", err.Error()+", so both sinks are held in memory")
		if d.ingestion, err = d.newMemorySite(mode.NameIngestion); err == nil {
			d.dr, err = d.newMemorySite(mode.NameDR)
		}
	case err == nil:
		if d.databases, err = d.makeDatabases(ctx, *server); err == nil {
			d.ingestion, d.dr = d.databases.ingestion, d.databases.dr
			d.page.fact("MongoDB", about+server.Address())
		}
	}
	return err
}

func (d *demo) startMongoDB(ctx context.Context) (*config.MongoDB, error) {
	cluster, err := mongod.Start(ctx, mongod.Options{})
	if err != nil {
		return nil, err
	}
	d.undo, d.ownsServer = append(d.undo, cluster.Stop), true
	server, err := config.ParseMongoURI(cluster.URI(""))
	return &server, err
}

// send produces an entry, and waits until both modes have applied it.
func (d *demo) send(ctx context.Context, key string, entry []byte) error {
	if err := d.producer.ProduceSync(ctx, &kgo.Record{Key: []byte(key), Value: entry}).FirstErr(); err != nil {
		return fmt.Errorf("produce an entry: %w", err)
	}
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return d.ingestion.catchUp(ctx) })
	both.Go(func() error { return d.dr.catchUp(ctx) })
	return both.Wait()
}
