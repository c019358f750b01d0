package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/lab/traces"
	"mongo-processor/internal/store/sink"
	"mongo-processor/locations"
)

// captured is a site whose topic capture feeds from production.
type captured struct {
	*site
	production *testenv.Database
}

func newCaptured(t *testing.T) *captured {
	t.Helper()
	c := &captured{site: newSite(t, 3), production: testenv.MongoDB(t)}
	c.set(`"source": {"uri": ` + c.quote(c.production.URI) + `}`)
	c.write(filepath.Join(filepath.Dir(c.config), "locationConfig.json"), marshal(t, locations.Set{
		"us-east-1": {Type: "crr", IsCRR: true}, "warm": {Type: "crr", IsCRR: true}, "tape": {Type: "dmf", IsCRR: true, IsCold: true},
	}))
	return c
}

func (c *captured) replay(writes []traces.Write) {
	c.t.Helper()
	unjournalled := c.production.DB.Client().Database(c.production.Name, options.Database().SetWriteConcern(writeconcern.W1()))
	c.check(traces.Trace{Writes: writes}.Replay(c.t.Context(), unjournalled))
}

// wantMirrored gives the sink production's bucket records, applies the topic, and verifies.
func (c *captured) wantMirrored() {
	c.t.Helper()
	records, err := sink.All[bson.Raw](c.t.Context(), c.production.DB.Collection(sink.Metastore), bson.D{})
	c.check(err)
	_, err = c.db.DB.Collection(sink.Metastore).DeleteMany(c.t.Context(), bson.D{})
	c.check(err)
	_, err = c.db.DB.Collection(sink.Metastore).InsertMany(c.t.Context(), records)
	c.check(err)
	c.catchUp()
	if c.count("__processor_parked") != 0 {
		c.t.Errorf("entries are parked:\n%s", c.run(0, "parked", "list").Output())
	}
	wantText(c.t, c.run(0, "verify", "--settle", "0", "--all").Output(), "the sink matches the source")
}

// objectTraces leaves out the series that deletes buckets, which records copied by hand cannot follow.
func objectTraces() []traces.Trace {
	return slices.DeleteFunc(traces.All(), func(trace traces.Trace) bool { return strings.HasPrefix(trace.Name, "buckets-") })
}

// splitTraces joins the traces, and parts each bucket's writes at a share of them.
func splitTraces(share func(bucket int) float64) (before, after []traces.Write) {
	writes := traces.Join(objectTraces()...).Writes
	total, seen, order := map[string]int{}, map[string]int{}, map[string]int{}
	for _, w := range writes {
		if total[w.Collection]++; total[w.Collection] == 1 {
			order[w.Collection] = len(order)
		}
	}
	for _, w := range writes {
		seen[w.Collection]++
		isObject := !strings.HasPrefix(w.Collection, "__") && w.Op != traces.Create
		if isObject && float64(seen[w.Collection]) > share(order[w.Collection])*float64(total[w.Collection]) {
			after = append(after, w)
		} else {
			before = append(before, w)
		}
	}
	return before, after
}

func TestCaptureMirrorsEveryTraceThroughTheStream(t *testing.T) {
	t.Parallel()
	c := newCaptured(t)
	following := c.start("capture")
	following.WaitForOutput(patience, `"starting"`)
	c.replay(traces.Join(objectTraces()...).Writes)
	following.Signal(syscall.SIGTERM)
	if status := following.Wait(patience); status != 0 {
		t.Fatalf("exit status %d after SIGTERM", status)
	}
	c.run(0, "capture", "--until-caught-up")
	c.wantMirrored()
}

func TestCaptureMirrorsEveryTraceWhenStartedAfterTheWrites(t *testing.T) {
	t.Parallel()
	c := newCaptured(t)
	c.replay(traces.Join(objectTraces()...).Writes)
	wantText(t, c.run(0, "capture", "--until-caught-up").Output(), "the copy is sent", "caught up", `"unsent":0`)
	c.wantMirrored()
}

// The rest is read from the oplog afterwards, so each second reading finds the last state.
func TestCaptureMirrorsEveryTraceWithAFirstCopyCutIn(t *testing.T) {
	t.Parallel()
	for shift := range 2 {
		t.Run(fmt.Sprint(shift), func(t *testing.T) {
			t.Parallel()
			c := newCaptured(t)
			before, after := splitTraces(func(bucket int) float64 { return float64((bucket+4*shift)%8+1) / 9 })
			c.replay(before)
			c.run(0, "capture", "--until-caught-up")
			c.replay(after)
			c.run(0, "capture", "--until-caught-up")
			c.wantMirrored()
		})
	}
}
