package sink

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// AmendCoverage changes the retention of an unbroken history. It never moves
// Since back, and leaves a history broken if a writer has broken it meanwhile.
func (s *Sink) AmendCoverage(ctx context.Context, coverage Coverage) error {
	_, err := s.DB.Collection(controlName).UpdateOne(ctx,
		bson.D{controlID[0], {Key: "history", Value: bson.M{"$type": "object"}}},
		bson.M{"$max": bson.M{"history.since": coverage.Since}, "$set": bson.M{"history.retentionNanoseconds": coverage.Retention}})
	if err != nil {
		return fmt.Errorf("write the history's retention to %s: %w", controlName, err)
	}
	return nil
}
