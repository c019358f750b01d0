package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/config"
	"mongo-processor/internal/kafka"
	"mongo-processor/internal/observe/logging"
	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/terminal"
)

// app is what every command shares: the streams, and the flags that say where the configuration is.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	file  string
	flags config.Flags
	// started is set once the command line has been accepted.
	started bool
}

// load resolves the settings that a command uses.
func (a *app) load(needs config.Needs) (*config.Config, error) {
	return config.Load(config.Sources{File: a.file, Flags: a.flags, Environ: os.Environ()}, needs)
}

// warnf tells the user something on standard error, where it cannot spoil a listing.
func (a *app) warnf(format string, args ...any) {
	fmt.Fprintln(a.stderr, "warning: "+terminal.Message(fmt.Sprintf(format, args...)))
}

// printJSON writes one line of a --json listing.
func (a *app) printJSON(row any) error {
	line, err := json.Marshal(row)
	if err != nil {
		return fmt.Errorf("write JSON: %w", err)
	}
	_, err = fmt.Fprintln(a.stdout, terminal.JSON(string(line)))
	return err
}

// connectSink reaches the configured sink, which the caller must close.
func connectSink(ctx context.Context, cfg *config.Config) (*sink.Sink, error) {
	return sink.Connect(ctx, cfg.MongoDB, cfg.Account)
}

// connectKafka returns a client outside any group, which the caller must close. It has not dialled yet.
func connectKafka(cfg *config.Config) (*kgo.Client, error) {
	options, err := kafka.ConsumerOptions(cfg.Kafka)
	if err != nil {
		return nil, usageError{err}
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, fmt.Errorf("set up the Kafka client: %w", err)
	}
	return client, nil
}

// batchOptions returns the pipeline and the options with which a command writes. origin names it in the history.
func (a *app) batchOptions(ctx context.Context, s *sink.Sink, cfg *config.Config, origin string, topics ...string) (batch.Options, error) {
	options, err := batch.NewOptions(ctx, s, cfg, origin, logging.New(a.stderr, "warn"), topics...)
	if errors.Is(err, batch.ErrAmbiguousMode) {
		err = usageError{err}
	}
	return options, err
}

// openWriter sets up our collections and returns a writer, which the caller must close.
func (a *app) openWriter(ctx context.Context, s *sink.Sink, options batch.Options) (*batch.Writer, error) {
	if s.Standalone {
		a.warnf("%s", sink.StandaloneWarning)
	}
	if err := batch.SetUp(ctx, s, options); err != nil {
		return nil, fmt.Errorf("set up the sink: %w", err)
	}
	return batch.NewWriter(s, options)
}

var uriPassword = regexp.MustCompile(`(mongodb(?:\+srv)?://[^\s:/@]*:)\S*@`)

// withoutCredentials covers a URI typed in the wrong place, which an error would quote.
func withoutCredentials(text string) string {
	return uriPassword.ReplaceAllString(text, "${1}…@")
}
