package sink

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// WorkerGroups returns the Kafka groups that have a checkpoint, of any topic. With
// none no worker has ever run, since a worker makes its own before it writes.
func (s *Sink) WorkerGroups(ctx context.Context) ([]string, error) {
	checkpoints, err := s.findCheckpoints(ctx, bson.D{})
	groups := make([]string, len(checkpoints))
	for i, checkpoint := range checkpoints {
		groups[i] = checkpoint.Group
	}
	slices.Sort(groups)
	return slices.Compact(groups), err
}
