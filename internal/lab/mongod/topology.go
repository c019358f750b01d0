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
	c.shards = make([][]*Node, 1)
	switch c.options.Topology {
	case Standalone:
		c.shards[0], err = c.startNodes(ctx, 1, c.mongod, "standalone", c.options.Args)
	case OneNode:
		c.shards[0], err = c.startReplicaSet(ctx, 1, replicaSetName, c.options.Args)
	case ThreeNodes:
		c.shards[0], err = c.startReplicaSet(ctx, 3, replicaSetName, c.options.Args)
	case Sharded:
		err = c.startSharded(ctx, 1, 1)
	case ShardedTwoRouters:
		err = c.startSharded(ctx, 2, 1)
	case TwoShards:
		err = c.startSharded(ctx, 1, 3, 1)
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
	return nodes, initiate(ctx, name, nodes)
}

// initiate makes a replica set of empty nodes, and waits until it has formed.
func initiate(ctx context.Context, name string, nodes []*Node) error {
	members := make([]bson.D, len(nodes))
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
		return fmt.Errorf("initiate replica set %s: %w", name, err)
	}
	if err := poll(ctx, func() error { return checkFormed(ctx, nodes) }); err != nil {
		return fmt.Errorf("wait for replica set %s: %w", name, err)
	}
	return nil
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

func (c *Cluster) startSharded(ctx context.Context, routers int, shardSizes ...int) error {
	mongos, err := findMongos(c.mongod)
	if err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	c.shards = make([][]*Node, len(shardSizes))
	for i, size := range shardSizes {
		group.Go(func() (err error) {
			c.shards[i], err = c.startReplicaSet(groupCtx, size, fmt.Sprint("shard", i), slices.Concat(c.options.Args, []string{"--shardsvr"}))
			return err
		})
	}
	group.Go(func() error {
		config, err := c.startReplicaSet(groupCtx, 1, "config", slices.Concat(c.options.Args, []string{"--configsvr"}))
		if err != nil {
			return err
		}
		c.routers, err = c.startNodes(groupCtx, routers, mongos, "mongos", []string{"--configdb", "config/" + addresses(config)})
		return err
	})
	return group.Wait()
}

func (c *Cluster) addShards(ctx context.Context) error {
	for i, members := range c.shards {
		if _, err := c.routers[0].Command(ctx, bson.D{{Key: "addShard", Value: fmt.Sprintf("shard%d/%s", i, addresses(members))}}); err != nil {
			return fmt.Errorf("add shard %d: %w", i, err)
		}
	}
	return nil
}

// Primary waits until a running member takes writes, and returns it.
func (c *Cluster) Primary(ctx context.Context) (*Node, error) {
	var primary *Node
	err := poll(ctx, func() error {
		for _, node := range c.Members() {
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
