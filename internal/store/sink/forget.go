package sink

import (
	"context"
	"fmt"
)

// RemoveCheckpoint removes the checkpoint of a partition that no longer exists.
// It returns ErrFenced if the checkpoint has changed since it was read.
func (s *Sink) RemoveCheckpoint(ctx context.Context, seen *Checkpoint) error {
	if err := s.killSessions(ctx, seen.Owner.Sessions); err != nil {
		return err
	}
	result, err := s.checkpoints().DeleteOne(ctx, seen.unchanged())
	if err != nil {
		return fmt.Errorf("remove the checkpoint of partition %d: %w", seen.Partition, err)
	}
	if result.DeletedCount == 0 {
		return ErrFenced
	}
	return nil
}
