package mongod

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"
)

// A lost primary is replaced in a few seconds instead of ten, yet a busy
// machine does not cause elections by itself.
const (
	electionTimeoutMillis   = 4000
	heartbeatIntervalMillis = 500
)

func (c *Cluster) startTopology(ctx context.Context) (err error) {
	switch c.options.Topology {
	case Standalone:
		c.members, err = c.startNodes(ctx, 1, c.mongod, "standalone", c.options.Args)
	case OneNode:
		c.members, err = c.startReplicaSet(ctx, 1, replicaSetName, c.options.Args)
	case ThreeNodes:
		c.members, err = c.startReplicaSet(ctx, 3, replicaSetName, c.options.Args)
	case Sharded:
		err = c.startSharded(ctx, 1)
	case ShardedTwoRouters:
		err = c.startSharded(ctx, 2)
	default:
		err = fmt.Errorf("unknown topology %d", c.options.Topology)
	}
	return err
}

func (c *Cluster) startNodes(ctx context.Context, count int, program, role string, args []string) ([]*Node, error) {
	nodes := make([]*Node, count)
	group, ctx := errgroup.WithContext(ctx)
	for i := range nodes {
		nodes[i] = c.newNode(program, fmt.Sprintf("%s-%d", role, i), args)
		group.Go(func() error { return nodes[i].startOnFreePort(ctx) })
	}
	return nodes, group.Wait()
}

func (c *Cluster) startReplicaSet(ctx context.Context, count int, name string, args []string) ([]*Node, error) {
	nodes, err := c.startNodes(ctx, count, c.mongod, name, slices.Concat(args, []string{"--replSet", name}))
	if err != nil {
		return nil, err
	}
	members := make([]bson.D, count)
	for i, node := range nodes {
		members[i] = bson.D{{Key: "_id", Value: i}, {Key: "host", Value: node.Addr()}}
	}
	config := bson.D{
		{Key: "_id", Value: name},
		{Key: "members", Value: members},
		{Key: "settings", Value: bson.D{
			{Key: "electionTimeoutMillis", Value: electionTimeoutMillis},
			{Key: "heartbeatIntervalMillis", Value: heartbeatIntervalMillis},
		}},
	}
	if _, err := nodes[0].Command(ctx, bson.D{{Key: "replSetInitiate", Value: config}}); err != nil {
		return nil, fmt.Errorf("initiate replica set %s: %w", name, err)
	}
	if err := poll(ctx, func() error { return checkFormed(ctx, nodes) }); err != nil {
		return nil, fmt.Errorf("wait for replica set %s: %w", name, err)
	}
	return nodes, nil
}

var errNoPrimary = errors.New("no member is primary")

// checkFormed succeeds when one member is primary and the others are secondaries.
func checkFormed(ctx context.Context, nodes []*Node) error {
	hasPrimary := false
	for _, node := range nodes {
		state, err := node.hello(ctx)
		if err != nil {
			return err
		}
		if !state.Primary && !state.Secondary {
			return fmt.Errorf("%s is still starting", node.name)
		}
		hasPrimary = hasPrimary || state.Primary
	}
	if hasPrimary {
		return nil
	}
	if len(nodes) > 1 {
		// This only saves waiting out the election timeout, so a refusal does no harm.
		_, _ = nodes[0].Command(ctx, bson.D{{Key: "replSetStepUp", Value: 1}})
	}
	return errNoPrimary
}

func (c *Cluster) startSharded(ctx context.Context, routers int) error {
	mongos, err := findMongos(c.mongod)
	if err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		c.members, err = c.startReplicaSet(groupCtx, 1, "shard0", slices.Concat(c.options.Args, []string{"--shardsvr"}))
		return err
	})
	group.Go(func() error {
		config, err := c.startReplicaSet(groupCtx, 1, "config", []string{"--configsvr"})
		if err != nil {
			return err
		}
		c.routers, err = c.startNodes(groupCtx, routers, mongos, "mongos", []string{"--configdb", "config/" + addresses(config)})
		return err
	})
	return group.Wait()
}

func (c *Cluster) addShard(ctx context.Context) error {
	if _, err := c.routers[0].Command(ctx, bson.D{{Key: "addShard", Value: "shard0/" + addresses(c.members)}}); err != nil {
		return fmt.Errorf("add the shard: %w", err)
	}
	return nil
}

// Primary waits until a running member takes writes, and returns it.
func (c *Cluster) Primary(ctx context.Context) (*Node, error) {
	var primary *Node
	err := poll(ctx, func() error {
		for _, node := range c.members {
			if state, err := node.hello(ctx); err == nil && state.Primary {
				primary = node
				return nil
			}
		}
		return errNoPrimary
	})
	if err != nil {
		return nil, fmt.Errorf("find the primary: %w", err)
	}
	return primary, nil
}
