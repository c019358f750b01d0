package worker

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"mongo-processor/config"
)

func TestWhichFetchErrorsEndAStayAndWhichAreWaitedOut(t *testing.T) {
	for _, c := range []struct {
		err            error
		joinedBefore   bool
		ends, logs     string
		looksConsuming bool
	}{
		{kerr.OffsetOutOfRange, true, "the log is not as it was", "", true},
		{kerr.FencedInstanceID, true, "give each its own", "", true},
		{&kgo.ErrGroupSession{Err: kerr.GroupAuthorizationFailed}, false, "access refused: cannot join group", "", true},
		{&kgo.ErrGroupSession{Err: kerr.GroupAuthorizationFailed}, true, "", "out of the Kafka group", true},
		{kerr.InconsistentGroupProtocol, false, "share no balancer", "", true},
		{kerr.InconsistentGroupProtocol, true, "", "share no balancer", true},
		{kerr.CorruptMessage, true, "", "cannot consume from Kafka", true},
		{kerr.TopicAuthorizationFailed, true, "", "cannot consume from Kafka", false},
	} {
		var log strings.Builder
		cfg := config.Default()
		cfg.Backoff.Min = time.Hour
		w, err := New(Options{Config: cfg, Log: slog.New(slog.NewTextHandler(&log, nil))})
		if err != nil {
			t.Fatal(err)
		}
		w.everJoined.Store(c.joinedBefore)
		m := &member{worker: w}
		m.joined.Store(true)
		err = m.sortFetchError(0, c.err)
		if (err != nil) != (c.ends != "") || !strings.Contains(fmt.Sprint(err), c.ends) || !strings.Contains(log.String(), c.logs) || m.isConsuming() != c.looksConsuming {
			t.Errorf("%+v: got %v, consuming %t, and the log has %q", c, err, m.isConsuming(), &log)
		}
	}
}
