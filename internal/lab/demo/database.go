package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"mongo-processor/config"
	"mongo-processor/internal/lab/sample"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/worker"
	"mongo-processor/mode"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// answerWithin bounds each wait for MongoDB. A worker alone would outlast any outage.
const answerWithin = 30 * time.Second

// databases are the demo's own: one for each mode, and the one that dr mirrors.
type databases struct{ ingestion, dr, production *database }

// database is a site on MongoDB, fed by the real worker.
type database struct {
	cfg  *config.Config
	sink *sink.Sink
}

func (d *demo) makeDatabases(ctx context.Context, server config.MongoDB) (all *databases, err error) {
	prefix := "demo-"
	if !d.ownsServer {
		prefix = "mongo-processor-demo-" + strings.ToLower(rand.Text()[:10]) + "-"
	}
	open := func(name string) (db *database) {
		if err == nil {
			cfg := config.Default()
			cfg.Mode, cfg.Topic, cfg.GroupID, cfg.Kafka.Hosts, cfg.Locations = name, topic, "demo-"+name, d.brokers, sample.Locations()
			cfg.MongoDB, cfg.HistoryRetention = server, historyRetention
			cfg.MongoDB.Database = prefix + name
			db, err = d.makeDatabase(ctx, cfg)
		}
		return db
	}
	all = &databases{ingestion: open(mode.NameIngestion), dr: open(mode.NameDR), production: open("production")}
	if errors.Is(err, sink.ErrRefused) {
		err = fmt.Errorf("%w; the demo makes new databases, so the user needs readWriteAnyDatabase", err)
	}
	return all, err
}

func (d *demo) makeDatabase(ctx context.Context, cfg *config.Config) (*database, error) {
	s, err := sink.Connect(ctx, cfg.MongoDB, "mongo-processor demo")
	if err != nil {
		return nil, err
	}
	db := &database{cfg: cfg, sink: s}
	d.undo = append(d.undo, func() error {
		defer s.Close()
		if d.ownsServer {
			return nil
		}
		return db.drop()
	})
	if s.Standalone {
		cfg.HistoryRetention = 0 // it needs transactions
	}
	return db, db.write(ctx, "add the bucket", func(ctx context.Context) error {
		_, err := s.DB.Collection(sink.Metastore).InsertOne(ctx, sample.Bucket(bucket, object.V1))
		return err
	})
}

// write is not cut short by an interrupt, since it could then land after the drop.
func (db *database) write(ctx context.Context, what string, call func(context.Context) error) error {
	if err := sink.Within(context.WithoutCancel(ctx), answerWithin, call); err != nil {
		return fmt.Errorf("%s: %s", what, sink.Cause(err))
	}
	return ctx.Err()
}

func (db *database) drop() error {
	return db.write(context.Background(), "drop the scratch database "+db.sink.DB.Name(), db.sink.DropScratch)
}

// catchUp lets the worker finish after an interrupt, for the same reason as write.
func (db *database) catchUp(ctx context.Context) error {
	w, err := worker.New(worker.Options{Config: db.cfg, UntilCaughtUp: true})
	if err != nil {
		return err
	}
	return db.write(ctx, "run the "+db.cfg.Mode+" worker", func(ctx context.Context) error {
		return errors.Join(w.Run(ctx), ctx.Err())
	})
}

func (db *database) documents(ctx context.Context) (documents []processor.Document, _ error) {
	err := sink.Within(ctx, answerWithin, func(ctx context.Context) error {
		stored, err := sink.All[bson.Raw](ctx, db.sink.DB.Collection(bucket), bson.D{}, options.Find().SetSort(bson.D{{Key: "_id", Value: 1}}))
		for _, raw := range stored {
			document, err := sink.ParseDocument(raw)
			if err != nil {
				return err
			}
			documents = append(documents, document)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the sink back: %w", err)
	}
	return documents, nil
}

func (db *database) parked(ctx context.Context) (entries []*parked.Entry, err error) {
	err = sink.Within(ctx, answerWithin, func(ctx context.Context) error {
		entries, err = parked.NewStore(db.sink).Find(ctx, parked.Filter{}, parked.Summary)
		return err
	})
	return entries, err
}

func (db *database) put(ctx context.Context, document processor.Document) error {
	return db.write(ctx, "write a document", func(ctx context.Context) error {
		_, err := db.sink.DB.Collection(bucket).ReplaceOne(ctx, bson.D{{Key: "_id", Value: document.ID}},
			bson.D{{Key: "value", Value: document.Value.BSON()}}, options.Replace().SetUpsert(true))
		return err
	})
}

func (db *database) empty(ctx context.Context) error {
	return db.write(ctx, "empty the bucket", func(ctx context.Context) error {
		_, err := db.sink.DB.Collection(bucket).DeleteMany(ctx, bson.D{})
		return err
	})
}
