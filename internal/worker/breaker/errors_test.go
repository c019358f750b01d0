package breaker

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// flaky is a probe that passes, whether or not Prometheus answers.
type flaky struct {
	constantProbe
	answers bool
}

func (p *flaky) refresh(context.Context) bool { return p.answers }

func TestErrorsRiseEveryTenSecondsWhilePrometheusCannotBeQueried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, p := scripted(t, "x", 2, nil), &flaky{constantProbe: true}
		b.probes = append(b.probes, p)
		for i, round := range []struct {
			answers bool
			want    int
		}{{true, 0}, {false, 3}, {false, 6}, {true, 6}, {false, 9}} {
			p.answers = round.answers
			b.Check(t.Context())
			time.Sleep(25 * time.Second)
			if got := b.Errors(); got != round.want {
				t.Errorf("25 s after round %d the count is %d, want %d", i, got, round.want)
			}
		}
	})
}
