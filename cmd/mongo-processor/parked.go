package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"mongo-processor/config"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/terminal"
	"mongo-processor/internal/when"
)

func init() { commands = append(commands, newParkedCommand) }

func newParkedCommand(a *app) *cobra.Command {
	command := newGroup("parked", "Work on the entries that could not be applied",
		newParkedListCommand(a), newParkedShowCommand(a), newParkedReplayCommand(a), newParkedDiscardCommand(a))
	command.Long = `Work on the entries that could not be applied. An entry is in one of three states:
  waiting     its bucket has no record yet; it applies by itself once there is one
  parked      it stays until it is replayed or discarded
  superseded  a later entry has reached its object, so it can only be discarded

An ENTRY is an id from "parked list", or its record as PARTITION:OFFSET.`
	command.Example = `  mongo-processor parked list --config config.yaml
  mongo-processor parked show 0:1500 --raw --config config.yaml > entry.json
  mongo-processor parked replay 0:1500 --value entry.json --config config.yaml
  mongo-processor parked discard --state superseded --config config.yaml`
	return command
}

// parkedChoice is the arguments and flags that choose parked entries.
type parkedChoice struct {
	names, buckets, states []string
	partitions             []int32
	offsets                []int64
	cause, since, until    string
	allTopics              bool
}

var parkedFilterFlags = []string{"bucket", "cause", "state", "partition", "offset", "since", "until"}

// bind adds the filters to a command, and makes run its job.
func (c *parkedChoice) bind(command *cobra.Command, run func(context.Context) error) {
	flags := command.Flags()
	flags.StringSliceVar(&c.buckets, "bucket", nil, "only entries for this `BUCKET`; may be repeated")
	flags.StringVar(&c.cause, "cause", "", "only this `CAUSE`: invalid, refused, no-bucket, earlier-bucket, or part of the error's text")
	flags.StringSliceVar(&c.states, "state", nil, "only this `STATE`: parked, waiting or superseded; may be repeated")
	flags.Int32SliceVar(&c.partitions, "partition", nil, "only this `PARTITION`; may be repeated")
	flags.Int64SliceVar(&c.offsets, "offset", nil, "only this `OFFSET`; may be repeated")
	flags.StringVar(&c.since, "since", "", "only entries parked at or after this `TIME`: RFC 3339, a local date and time, or an age such as 2h")
	flags.StringVar(&c.until, "until", "", "only entries parked at or before this `TIME`")
	flags.BoolVar(&c.allTopics, "all-topics", false, "also entries of other topics than the configured one")
	for _, name := range []string{"partition", "offset"} {
		flags.Lookup(name).DefValue = "" // the help would say "(default [])"
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		// A script's unset variable must not widen the choice to everything.
		for _, name := range append(parkedFilterFlags, "value") {
			if flag := flags.Lookup(name); flag != nil && flag.Changed && slices.Contains([]string{"", "[]"}, flag.Value.String()) {
				return usagef("--%s is empty", name)
			}
		}
		c.names = args
		return run(command.Context())
	}
}

func (c *parkedChoice) narrows() bool {
	return len(c.names)+len(c.buckets)+len(c.states)+len(c.partitions)+len(c.offsets) > 0 || c.cause+c.since+c.until != ""
}

// parse returns the flags' filter, and one for each name.
func (c *parkedChoice) parse(topic string) (filter parked.Filter, named []parked.Filter, err error) {
	if c.allTopics {
		topic = ""
	}
	filter = parked.Filter{Topic: topic, Buckets: c.buckets, Cause: c.cause, Partitions: c.partitions, Offsets: c.offsets}
	for _, text := range c.states {
		state, err := parked.ParseState(text)
		if err != nil {
			return filter, nil, fmt.Errorf("--state: %w", err)
		}
		filter.States = append(filter.States, state)
	}
	if c.since != "" {
		if filter.Since, err = when.Parse(c.since, time.Now()); err != nil {
			return filter, nil, fmt.Errorf("--since: %w", err)
		}
	}
	if c.until != "" {
		if filter.Until, err = when.Parse(c.until, time.Now()); err != nil {
			return filter, nil, fmt.Errorf("--until: %w", err)
		}
		if filter.Until.Before(filter.Since) {
			return filter, nil, fmt.Errorf("--until %s is before --since %s", when.Stamp(filter.Until), when.Stamp(filter.Since))
		}
	}
	for _, name := range c.names {
		one, err := parked.ParseName(name, topic)
		if err != nil {
			return filter, nil, err
		}
		named = append(named, one)
	}
	return filter, named, nil
}

// parkedEntries is the entries that a command line chose.
type parkedEntries struct {
	cfg    *config.Config
	sink   *sink.Sink
	store  *parked.Store
	filter parked.Filter
}

// withParked connects, resolves the choice and calls work. A name that stands
// for no entry, or for several, stops it before anything is done.
func (a *app) withParked(ctx context.Context, needs config.Needs, choice *parkedChoice, work func(parkedEntries) error) error {
	cfg, err := a.load(needs)
	if err != nil {
		return err
	}
	filter, named, err := choice.parse(cfg.Topic)
	if err != nil {
		return usageError{err}
	}
	s, err := connectSink(ctx, cfg)
	if err != nil {
		return err
	}
	defer s.Close()
	store := parked.NewStore(s)
	for i, one := range named {
		id, err := findParkedID(ctx, store, choice.names[i], one)
		if err != nil {
			return err
		}
		filter.IDs, filter.Topic = append(filter.IDs, id), ""
	}
	elsewhere, err := store.CountElsewhere(ctx, filter)
	if err != nil {
		return err
	}
	if elsewhere > 0 {
		a.warnf("leaving out %s of other topics than %q; --all-topics takes in every topic", terminal.Plural(elsewhere, "entry", "entries"), filter.Topic)
	}
	return work(parkedEntries{cfg: cfg, sink: s, store: store, filter: filter})
}

func findParkedID(ctx context.Context, store *parked.Store, name string, filter parked.Filter) (string, error) {
	found, err := store.Find(ctx, filter, parked.Summary)
	switch {
	case err != nil:
		return "", err
	case len(found) > 1:
		return "", usagef("%s is the record of several entries, from different or recreated topics; give an id: %s", name, strings.Join(parked.IDs(found), ", "))
	case len(found) == 1:
		return found[0].ID, nil
	case filter.Topic != "":
		name = fmt.Sprintf("%s of topic %q", name, filter.Topic)
	}
	return "", fmt.Errorf(`there is no parked entry %s; it may have been applied or discarded. See "mongo-processor parked list"`, name)
}

// noneParked is what to say when a choice found nothing.
func (c *parkedChoice) noneParked() string {
	if c.narrows() {
		return "No parked entry matches."
	}
	return "No parked entries."
}
