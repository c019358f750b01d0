package verify

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestWhatARepairLeavesIsListedHoweverMuchItMends(t *testing.T) {
	var out strings.Builder
	var o Options
	p := Printer{Out: &out, Err: &out}
	p.Watch(&o)
	report := func(f Finding) {
		if err := o.Report(f); err != nil {
			t.Fatal(err)
		}
	}
	for n := range 2000 {
		report(Finding{Kind: Missing, Bucket: fmt.Sprintf("b%02d", n/100), Key: fmt.Sprint(n), Repaired: true})
	}
	report(Finding{Kind: Missing, Bucket: "b19", Key: "stuck", Reason: "refused"})
	p.End(Summary{Buckets: 20, Documents: 2001, Found: 2001, Repaired: 2000}, nil)

	if got := strings.Count(out.String(), "/"); got != listedInAll+1 {
		t.Errorf("%d documents are listed", got)
	}
	for _, want := range []string{"b19/stuck  (left: refused)", "b00: 80 documents not listed  (repaired)", "b19: 100 documents not listed", "2,000 repaired, 1 left."} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}

func TestALogGetsALineOfProgressNowAndThen(t *testing.T) {
	var log strings.Builder
	var o Options
	p := Printer{Err: &log}
	p.Watch(&o)
	sofar := Summary{Chosen: 3, Buckets: 2, Documents: 5000, Found: 1}
	o.Progress("early", sofar)
	p.loggedAt = time.Now().Add(-logEvery)
	o.Progress("photos", sofar)
	o.Progress("again", sofar)
	if want := "5,000 documents read, 1 difference; 2 of 3 buckets begun, in photos\n"; log.String() != want {
		t.Errorf("got %q, want %q", &log, want)
	}
}
