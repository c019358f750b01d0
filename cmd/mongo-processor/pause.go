package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"time"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/internal/kafka"
	"mongo-processor/internal/kafka/group"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/terminal"
	"mongo-processor/internal/when"
)

func init() { commands = append(commands, newPauseCommand, newResumeCommand) }

func newPauseCommand(a *app) *cobra.Command {
	var reason string
	command := &cobra.Command{
		Use:   "pause",
		Short: "Stop every worker from writing, until resume",
		Long: `Place a hold in the sink. Once this returns no worker writes, even one in mid-batch.
Workers, restarted ones too, stay live but out of the group until "resume".

It needs only MongoDB. If Kafka answers, it also waits up to 10 s for the group to empty.`,
		Example: `  mongo-processor pause --config config.yaml --reason "failover to this site"
  mongo-processor pause --mongodb mongodb://localhost:27017/metadata`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return a.pause(command.Context(), reason) },
	}
	command.Flags().StringVar(&reason, "reason", "", "`TEXT` that status and the workers' logs show")
	return command
}

func newResumeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "resume",
		Short:   "Lift the hold that pause placed",
		Long:    `Lift the hold that "pause" placed. Workers rejoin the group and go on from their checkpoints.`,
		Example: `  mongo-processor resume --config config.yaml`,
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return a.resume(command.Context()) },
	}
}

func (a *app) pause(ctx context.Context, reason string) error {
	cfg, err := a.load(config.NeedSink)
	if err != nil {
		return err
	}
	s, err := connectSink(ctx, cfg)
	if err != nil {
		return err
	}
	defer s.Close()
	earlier, err := s.Hold(ctx)
	if err != nil {
		return err
	}
	hold := sink.Hold{Since: time.Now(), By: userAtHost(), Reason: reason}
	if earlier != nil {
		hold = sink.Hold{Since: earlier.Since, By: earlier.By, Reason: cmp.Or(reason, earlier.Reason)}
	}
	if err := s.RequireTransactions("pause", "to stop a batch that is under way"); err != nil {
		return err
	}
	// Also when there is a hold: the pause that placed it may have failed before its fence.
	if err := s.Ask(ctx, func(ctx context.Context) error { return s.Pause(ctx, hold) }); err != nil {
		return fmt.Errorf("the pause is not confirmed, so run it again: %w", err)
	}
	if earlier != nil {
		fmt.Fprintf(a.stdout, "Already paused %s.\n", describeHold(&hold))
	}
	fmt.Fprintf(a.stdout, "Paused: no worker writes to database %q until \"mongo-processor resume\".\n", cfg.MongoDB.Database)
	a.awaitLeavers(ctx, &hold)
	return nil
}

// awaitLeavers only informs: a site is fenced at failover, when Kafka may be gone.
func (a *app) awaitLeavers(ctx context.Context, hold *sink.Hold) {
	cfg, err := a.load(config.NeedNames | config.NeedKafka)
	if err != nil {
		return
	}
	client, err := connectKafka(cfg)
	if err == nil {
		defer client.Close()
		if _, err = kafka.Topic(ctx, client, cfg.Topic); err == nil || errors.Is(err, kafka.ErrNoTopic) {
			err = group.RequireEmpty(ctx, client, group.Patience(hold), cfg.GroupID)
		}
	}
	switch _, busy := errors.AsType[*group.BusyError](err); {
	case err == nil:
		fmt.Fprintf(a.stdout, "Group %q has no members.\n", cfg.GroupID)
	case busy:
		a.warnf("%v", err)
	default:
		a.warnf("the hold is in force, but whether the workers have left the group is unknown: %v", err)
	}
}

func (a *app) resume(ctx context.Context) error {
	cfg, err := a.load(config.NeedSink)
	if err != nil {
		return err
	}
	s, err := connectSink(ctx, cfg)
	if err != nil {
		return err
	}
	defer s.Close()
	hold, err := s.Hold(ctx)
	if err != nil {
		return err
	}
	if hold == nil {
		fmt.Fprintf(a.stdout, "Database %q is not paused; nothing to do.\n", cfg.MongoDB.Database)
		return nil
	}
	if err := s.Ask(ctx, s.Resume); err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, "Resumed: workers go on from their checkpoints. It had been paused %s.\n", describeHold(hold))
	return nil
}

// describeHold completes "paused …".
func describeHold(hold *sink.Hold) string {
	text := "since " + when.Format(hold.Since, time.Now()) + " by " + terminal.Text(hold.By)
	if hold.Reason != "" {
		text += ": " + terminal.Text(hold.Reason)
	}
	return text
}

func userAtHost() string {
	host, _ := os.Hostname() // it is only shown to operators
	if current, err := user.Current(); err == nil {
		return current.Username + "@" + host
	}
	return host
}
