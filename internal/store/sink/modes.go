package sink

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// topicMode is a document of the control collection.
type topicMode struct {
	Format int    `bson:"format"`
	Topic  string `bson:"topic"`
	Mode   string `bson:"mode"`
}

// Modes returns the mode in which each topic is applied, as far as that is recorded.
func (s *Sink) Modes(ctx context.Context) (map[string]string, error) {
	recorded, err := All[topicMode](ctx, s.DB.Collection(controlName), bson.D{{Key: "mode", Value: bson.D{{Key: "$exists", Value: true}}}})
	if err != nil {
		return nil, fmt.Errorf("read the topics' modes: %w", err)
	}
	modes := map[string]string{}
	for _, r := range recorded {
		modes[r.Topic] = r.Mode
	}
	return modes, nil
}

// RecordMode records a topic's mode. Unless replace is set, an earlier record stays.
func (s *Sink) RecordMode(ctx context.Context, topic, mode string, replace bool) error {
	operator := "$setOnInsert"
	if replace {
		operator = "$set"
	}
	_, err := s.DB.Collection(controlName).UpdateOne(ctx, ByID("mode/"+topic),
		bson.D{{Key: operator, Value: topicMode{Format, topic, mode}}}, options.UpdateOne().SetUpsert(true))
	if err != nil {
		return fmt.Errorf("record the topic's mode: %w", err)
	}
	return nil
}
