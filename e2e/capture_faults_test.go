package e2e

import (
	"strings"
	"syscall"
	"testing"

	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/lab/traces"
)

func TestCaptureLosesNothingWhenKilledOrFrozenUnderWrites(t *testing.T) {
	t.Parallel()
	c := newCaptured(t)
	writes := traces.Join(traces.Named("mix-1-v0"), traces.Named("mix-2-v1")).Writes
	const rounds = 5
	part := func(i int) []traces.Write { return writes[i*len(writes)/(rounds+2) : (i+1)*len(writes)/(rounds+2)] }
	c.replay(part(0))
	for round := range rounds {
		victim := c.start("capture")
		victim.WaitForOutput(patience, "bucketsToCopy")
		c.replay(part(1 + round))
		victim.Kill()
	}

	frozen := c.start("capture")
	frozen.WaitForOutput(patience, "bucketsToCopy")
	c.replay(part(rounds + 1))
	frozen.Signal(syscall.SIGSTOP)
	c.run(0, "capture", "--until-caught-up")
	frozen.Signal(syscall.SIGCONT)
	if status := frozen.Wait(patience); status != 1 {
		t.Errorf("the capture that was taken over has exit status %d", status)
	}
	wantText(t, frozen.Stderr(), "has taken over")
	c.wantMirrored()
}

func TestCaptureNeedsOnlyItsFlagsAndServesProbes(t *testing.T) {
	t.Parallel()
	c := newCaptured(t)
	c.replay(traces.Named("unversioned-v1").Writes)
	proxy := testenv.NewProxy(t, c.production.Addr())
	proxy.Cut()
	following := testenv.Command{
		Args: []string{"capture", "--brokers", strings.Join(c.topic.Brokers, ","), "--topic", c.topic.Name,
			"--source", c.production.URIVia(t, proxy.Addr()) + "&serverSelectionTimeoutMS=300"},
		Env: []string{`BACKBEAT_CONFIG_OVERRIDES={"extensions":{"mongoProcessor":{"probeServer":{"bindAddress":"127.0.0.1","port":` + sparePort(t) + `}}}}`},
	}.Start(t)
	following.WaitForOutput(patience, "the source: cannot reach MongoDB at "+proxy.Addr())
	probes := probeClient{t, probeAddress.FindStringSubmatch(following.Stdout())[1]}
	probes.awaitReady(false)
	proxy.Restore()
	probes.awaitReady(true)
	probes.await(`mongo_processor_capture_entries_total{type="putBucket"}`, 1)
	probes.await("mongo_processor_capture_uncopied_buckets", 0)
	testenv.Eventually(t, patience, "a heartbeat with a time", func() bool { return probes.value("mongo_processor_capture_up_to_timestamp_seconds") > 0 })

	wantText(t, c.run(2, "capture", "--since", "1s").Stderr(), "already has a position")
	wantText(t, c.run(2, "capture", "--since", "soon").Stderr(), `--since: "soon" is not a time`)
	refusal := c.run(2, "capture", "--source", "mongodb://reader:p@ss@127.0.0.1/metadata").Output()
	if wantText(t, refusal, "--source", "write @ as %40"); strings.Contains(refusal, "p@ss") {
		t.Errorf("the password is printed: %s", refusal)
	}
}
