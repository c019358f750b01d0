package main

import (
	"context"
	"errors"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/internal/kafka"
	"mongo-processor/internal/observe/logging"
	"mongo-processor/internal/observe/metrics"
	"mongo-processor/internal/observe/probe"
	"mongo-processor/internal/terminal"
	"mongo-processor/internal/worker"
)

func init() { commands = append(commands, newRunCommand) }

func newRunCommand(a *app) *cobra.Command {
	var untilCaughtUp bool
	command := &cobra.Command{
		Use:   "run",
		Short: "Consume the topic and apply it to the sink",
		Long: `Consume the topic and apply it to the sink, until SIGTERM or SIGINT. An outage of Kafka
or MongoDB is waited out. Logs go to standard output, one JSON object a line.`,
		Example: `  mongo-processor run --config config.yaml
  mongo-processor run --mode dr --brokers localhost:9092 --topic metadata --group dr \
      --mongodb mongodb://localhost:27017/metadata --until-caught-up`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return a.run(command.Context(), untilCaughtUp) },
	}
	command.Flags().BoolVar(&untilCaughtUp, "until-caught-up", false, "exit once all that the topic held at the start is applied, committed and answered (exit status 3 if stopped first)")
	return command
}

func (a *app) run(ctx context.Context, untilCaughtUp bool) error {
	cfg, err := a.load(config.NeedAll)
	if err != nil {
		return err
	}
	if err := kafka.CheckFiles(cfg.Kafka); err != nil {
		return usageError{err}
	}
	tuneMemory(cfg.Batch)
	log, measured := logging.New(a.stdout, cfg.LogLevel.String()), metrics.New()
	w, err := worker.New(worker.Options{Config: cfg, Log: log, Metrics: measured, UntilCaughtUp: untilCaughtUp})
	if err != nil {
		return usageError{err}
	}
	if cfg.ProbeServer != "" {
		// There is no liveness check: whatever a restart would mend ends the process.
		server, err := probe.Listen(cfg.ProbeServer, probe.Checks{Ready: w.Ready}, measured.Handler())
		if err != nil {
			return err
		}
		defer server.Close() //nolint:errcheck // the process is ending
		log.Info("serving probes and metrics", "address", server.Addr())
	}
	err = w.Run(ctx)
	if errors.Is(err, worker.ErrNotCaughtUp) {
		log.Warn(err.Error())
		return errNo
	}
	if err != nil {
		log.Error(err.Error())
		if terminal.IsTerminal(a.stdout) {
			return errReported
		}
		return err
	}
	log.Info("stopped")
	return nil
}

// tuneMemory trades memory for less garbage collection, up to a soft limit that
// follows the size of a batch. Go's own variables override it.
func tuneMemory(batch config.Batch) {
	const base, perBatchByte, gcPercent = 64 << 20, 12, 200
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(base + perBatchByte*int64(batch.MaxBytes))
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
