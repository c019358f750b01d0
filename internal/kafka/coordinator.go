package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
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
		select {
		case <-time.After(confirmPause):
		case <-ctx.Done():
			return err
		}
	}
}
