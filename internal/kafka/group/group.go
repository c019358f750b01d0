// Package group says who is in the Kafka consumer group, for the commands that
// must not run beside a worker.
package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/internal/kafka"
	"mongo-processor/internal/terminal"
	"mongo-processor/internal/when"
)

const (
	answerWithin = 5 * time.Second
	// leaveWithin is how long workers that have been paused are given to leave.
	leaveWithin = 10 * time.Second
	pollEvery   = 200 * time.Millisecond
	// maxNamed keeps the message about a large group to a line.
	maxNamed = 5
)

// Member is one consumer in a group.
type Member struct {
	// Name is its client id or static instance id, and the address that Kafka sees.
	Name string
	// Partitions are those assigned to it, by topic. There are none during a rebalance.
	Partitions map[string][]int32
}

// Members asks the group's coordinator. A group that does not exist has none.
func Members(ctx context.Context, client *kgo.Client, group string) ([]Member, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	var groups kadm.DescribedGroups
	err := kafka.AskCoordinator(ctx, func() (err error) {
		if groups, err = kadm.NewClient(client).DescribeGroups(ctx, group); err != nil {
			return err
		}
		return groups.Error()
	})
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("ask Kafka for the members of group %q: %w", group, err)
	}
	var members []Member
	for _, described := range groups[group].Members {
		name := described.ClientID
		if described.InstanceID != nil {
			name = *described.InstanceID
		}
		member := Member{Name: name + " at " + strings.TrimPrefix(described.ClientHost, "/"), Partitions: map[string][]int32{}}
		if assigned, ok := described.Assigned.AsConsumer(); ok {
			for _, topic := range assigned.Topics {
				member.Partitions[topic.Topic] = topic.Partitions
			}
		}
		members = append(members, member)
	}
	return members, nil
}

// BusyError reports a group that has members.
type BusyError struct {
	Group   string
	Members []Member
	// Waited is true if they were given time to leave.
	Waited bool
}

func (e *BusyError) Error() string {
	var names []string
	for _, member := range e.Members[:min(len(e.Members), maxNamed)] {
		names = append(names, member.Name)
	}
	if len(e.Members) > maxNamed {
		names = append(names, "…")
	}
	who := fmt.Sprintf("group %q has %s (%s)", e.Group, terminal.Plural(len(e.Members), "member", "members"), strings.Join(names, ", "))
	if e.Waited {
		return who + ` in spite of "mongo-processor pause": a dead or frozen worker stays until its session times out, ` +
			`and another consumer, such as Backbeat, must be stopped by hand`
	}
	return who + `: run "mongo-processor pause" first, or stop the workers`
}

// Patience is the wait to give RequireEmpty: some seconds if the sink has a
// hold, which makes workers leave, and none otherwise.
func Patience(held bool) time.Duration {
	if !held {
		return 0
	}
	return leaveWithin
}

// RequireEmpty returns a *BusyError if one of the groups still has members after
// wait. A misspelt group is always empty, so give it the checkpoints' groups too.
func RequireEmpty(ctx context.Context, client *kgo.Client, wait time.Duration, groups ...string) error {
	deadline := time.Now().Add(wait)
	groups = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(groups))), func(name string) bool { return name == "" })
	for len(groups) > 0 {
		members, err := Members(ctx, client, groups[0])
		switch {
		case err != nil:
			return err
		case len(members) == 0:
			groups = groups[1:]
			continue
		case !time.Now().Before(deadline):
			return &BusyError{Group: groups[0], Members: members, Waited: wait > 0}
		}
		if err := when.Sleep(ctx, pollEvery); err != nil {
			return fmt.Errorf("wait for group %q to empty: %w", groups[0], err)
		}
	}
	return nil
}
