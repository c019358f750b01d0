// Package triage chooses parked entries, and lists, counts, shows and discards them.
package triage

import (
	"fmt"
	"time"

	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/when"
)

// Choice is the arguments and filters that choose parked entries, as the user typed them.
type Choice struct {
	// Names are ids, or records as PARTITION:OFFSET.
	Names               []string
	Buckets, States     []string
	Partitions          []int32
	Offsets             []int64
	Cause, Since, Until string
	AllTopics           bool
}

func (c Choice) narrows() bool {
	return len(c.Names)+len(c.Buckets)+len(c.States)+len(c.Partitions)+len(c.Offsets) > 0 || c.Cause+c.Since+c.Until != ""
}

// parse returns the flags' filter, and one for each name. None has a topic.
func (c Choice) parse() (filter parked.Filter, named []parked.Filter, err error) {
	filter = parked.Filter{Buckets: c.Buckets, Cause: c.Cause, Partitions: c.Partitions, Offsets: c.Offsets}
	for _, text := range c.States {
		state, err := parked.ParseState(text)
		if err != nil {
			return filter, nil, fmt.Errorf("--state: %w", err)
		}
		filter.States = append(filter.States, state)
	}
	if c.Since != "" {
		if filter.Since, err = when.Parse(c.Since, time.Now()); err != nil {
			return filter, nil, fmt.Errorf("--since: %w", err)
		}
	}
	if c.Until != "" {
		if filter.Until, err = when.Parse(c.Until, time.Now()); err != nil {
			return filter, nil, fmt.Errorf("--until: %w", err)
		}
		if filter.Until.Before(filter.Since) {
			return filter, nil, fmt.Errorf("--until %s is before --since %s", when.Stamp(filter.Until), when.Stamp(filter.Since))
		}
	}
	for _, name := range c.Names {
		one, err := parked.ParseName(name)
		if err != nil {
			return filter, nil, err
		}
		named = append(named, one)
	}
	return filter, named, nil
}

// NoneFound is what to say when a choice found nothing.
func (c Choice) NoneFound() string {
	if c.narrows() {
		return "No parked entry matches."
	}
	return "No parked entries."
}
