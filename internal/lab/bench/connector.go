package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/mode"
)

// This file measures MongoDB's own Kafka sink connector at its best. It is handed
// the finished documents as BSON, reads nothing, and is timed from its first write.

const (
	connectorTasks = 2
	// connectorPatience ends the wait for a connector whose task has failed, since Kafka Connect runs on.
	connectorPatience = time.Minute
	countEvery        = 25 * time.Millisecond

	connectSettings = `bootstrap.servers=%s
offset.storage.file.filename=%s
listeners=http://127.0.0.1:0
plugin.discovery=only_scan
key.converter=org.apache.kafka.connect.converters.ByteArrayConverter
value.converter=org.apache.kafka.connect.converters.ByteArrayConverter
consumer.max.poll.records=%d
`
	// Each topic goes to the collection of its name.
	connectorSettings = `name=%s
connector.class=com.mongodb.kafka.connect.MongoSinkConnector
tasks.max=%d
topics.regex=bucket-.*
connection.uri=%s&w=majority
database=%s
writemodel.strategy=com.mongodb.kafka.connect.sink.writemodel.strategy.InsertOneDefaultStrategy
bulk.write.ordered=false
`
)

// connectorWorkloads are none, unless scripts/with-connector runs the benchmark. Both read from its Apache Kafka.
func (b *bench) connectorWorkloads(fresh func() *backlog) []workload {
	classpath := os.Getenv("CONNECTOR_CLASSPATH")
	if classpath == "" || os.Getenv("TEST_KAFKA_BROKERS") == "" {
		return nil
	}
	return []workload{
		{"connector", "", "", func(ctx context.Context, s *server) (figure, error) {
			return b.measureConnector(ctx, s, fresh(), classpath)
		}},
		{"against the connector", mode.NameDR, "connector", func(ctx context.Context, s *server) (figure, error) {
			onApache := *b
			onApache.broker = b.apache
			return onApache.measureDrain(ctx, s, fresh(), setup{mode: mode.NameDR, workers: 1})
		}},
	}
}

func (b *bench) measureConnector(ctx context.Context, s *server, backlog *backlog, classpath string) (figure, error) {
	name := b.apache.uniqueName("connector")
	connect, connector := filepath.Join(b.dir, "connect.properties"), filepath.Join(b.dir, "connector.properties")
	err := errors.Join(b.apache.produceReadyMade(ctx, backlog), createBuckets(ctx, s.db, backlog.buckets),
		os.WriteFile(connect, fmt.Appendf(nil, connectSettings, b.apache.addr, filepath.Join(b.dir, name), 2*entriesPerInsert), 0o600),
		os.WriteFile(connector, fmt.Appendf(nil, connectorSettings, name, connectorTasks, s.cluster.URI(sinkDatabase), sinkDatabase), 0o600))
	if err != nil {
		return figure{}, err
	}

	running, stop := context.WithCancel(ctx)
	ended := make(chan error, 1)
	go func() {
		defer stop()
		_, err := execute(running, "java", "-Xms1g", "-Xmx2g", "-XX:+UseParallelGC", "-Djava.net.preferIPv4Stack=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
			"-cp", classpath, "org.apache.kafka.connect.cli.ConnectStandalone", connect, connector)
		ended <- err
	}()
	var f figure
	if err = s.awaitDocuments(running, backlog.buckets, 1); err == nil {
		f, err = s.timed(running, len(backlog.entries), func(*figure) error {
			return s.awaitDocuments(running, backlog.buckets, int64(2*len(backlog.entries)))
		})
	}
	stop()
	if output := <-ended; err != nil {
		return figure{}, errors.Join(err, output)
	}
	return f, s.check(ctx, backlog)
}

// produceReadyMade fills a topic for each bucket with its documents, once.
func (b *broker) produceReadyMade(ctx context.Context, backlog *backlog) error {
	if b.topics[backlog.buckets[0]] {
		return nil
	}
	b.topics[backlog.buckets[0]] = true
	documents, err := readyMade(ctx, backlog, mode.NameDR)
	if err != nil {
		return err
	}
	promise := kgo.AbortingFirstErrPromise(b.client)
	for bucket, all := range documents {
		if _, err := kadm.NewClient(b.client).CreateTopic(ctx, connectorTasks, 1, nil, bucket); err != nil {
			return fmt.Errorf("create topic %s: %w", bucket, err)
		}
		for i, raw := range all {
			b.client.Produce(ctx, &kgo.Record{Topic: bucket, Value: raw}, promise.Promise())
			if (i+1)%recordsPerFlush == 0 || i == len(all)-1 {
				if err := b.client.Flush(ctx); err != nil {
					return err
				}
			}
		}
	}
	return promise.Err()
}

// awaitDocuments waits until the buckets hold at least so many documents together.
func (s *server) awaitDocuments(ctx context.Context, buckets []string, want int64) error {
	for last, moved := int64(0), time.Now(); time.Since(moved) < connectorPatience; time.Sleep(countEvery) {
		var total int64
		for _, bucket := range buckets {
			count, err := s.db.Collection(bucket).EstimatedDocumentCount(ctx)
			if err != nil {
				return err
			}
			total += count
		}
		if total >= want {
			return nil
		}
		if total > last {
			last, moved = total, time.Now()
		}
	}
	return fmt.Errorf("no document has arrived for %v", connectorPatience)
}
