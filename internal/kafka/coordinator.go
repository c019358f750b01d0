package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"mongo-processor/internal/when"
)

// AskCoordinator repeats a question about a group while Kafka answers "not yet",
// and returns the last answer once ctx ends. A new cluster sets up its
// coordinators only when one is first asked for, which outlasts the client's own retries.
func AskCoordinator(ctx context.Context, ask func() error) error {
	for {
		err := ask()
		if !kerr.IsRetriable(err) {
			return err
		}
		if when.Sleep(ctx, confirmPause) != nil {
			return err
		}
	}
}
