package sink

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// WorkerGroups returns the Kafka groups that last owned a topic's checkpoints,
// or any topic's if it is empty. With none no worker has ever run, since a
// worker makes its own before it writes.
func (s *Sink) WorkerGroups(ctx context.Context, topic string) ([]string, error) {
	filter := bson.D{}
	if topic != "" {
		filter = bson.D{{Key: "topic", Value: topic}}
	}
	groups, err := Distinct(ctx, s.checkpoints(), "group", filter)
	if err != nil {
		return nil, fmt.Errorf("read the checkpoints: %w", err)
	}
	return groups, nil
}
