package kafka

import (
	"context"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

// watchedMechanism counts the logins that begin. Some brokers answer a wrong
// password by hanging up, which otherwise looks like any lost connection.
type watchedMechanism struct {
	sasl.Mechanism
	user  string
	begun atomic.Int64
}

func (m *watchedMechanism) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	m.begun.Add(1)
	return m.Mechanism.Authenticate(ctx, host)
}

// loginOf returns the client's mechanism, or nil if it does not log in.
func loginOf(client *kgo.Client) *watchedMechanism {
	mechanisms, _ := client.OptValue(kgo.SASL).([]sasl.Mechanism)
	if len(mechanisms) == 0 {
		return nil
	}
	watched, _ := mechanisms[0].(*watchedMechanism)
	return watched
}

func (m *watchedMechanism) attempts() int64 {
	if m == nil {
		return 0
	}
	return m.begun.Load()
}
