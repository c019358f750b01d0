package verify

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"mongo-processor/internal/terminal"
)

const (
	// listedOfAKind is how many findings of one kind and outcome a bucket lists.
	listedOfAKind = 20
	// listedInAll keeps a site of many small buckets as short. It too is for each kind and outcome.
	listedInAll = 200
	// logEvery spaces the progress lines where there is no terminal to redraw one.
	logEvery = 30 * time.Second
)

// Printer shows a run: its findings, its progress and its summary.
type Printer struct {
	// Out takes the findings and the summary, and Err the warnings and the progress.
	Out, Err io.Writer
	// All lists every finding, and not only the first of each kind.
	All bool
	// JSON, if set, writes every finding in place of its line, and the summary goes to Err.
	JSON func(row any) error

	progress *terminal.Progress
	loggedAt time.Time
	repairs  bool
	listed   map[group]int
	tallies  map[string]map[group]tally // by bucket
}

// group keeps what a repair left from being crowded out by what it mended.
type group struct {
	kind     Kind
	repaired bool
}

type tally struct{ listed, unlisted int }

// Watch makes a run report to the printer. End must follow the run.
func (p *Printer) Watch(o *Options) {
	p.progress, p.loggedAt, p.repairs = terminal.NewProgress(p.Err), time.Now(), o.Repair != nil
	p.listed, p.tallies = map[group]int{}, map[string]map[group]tally{}
	o.Report, o.Warn, o.Progress = p.finding, p.warn, p.update
}

func (p *Printer) finding(f Finding) error {
	if p.JSON == nil && !p.All && !p.admit(f) {
		return nil
	}
	p.progress.Clear()
	if p.JSON != nil {
		return p.JSON(f)
	}
	_, err := fmt.Fprintln(p.Out, f)
	return err
}

// admit counts a finding, and reports whether it gets a line of its own.
func (p *Printer) admit(f Finding) bool {
	if f.Key == "" {
		return true // a bucket's finding is no longer than its count
	}
	if p.tallies[f.Bucket] == nil {
		p.tallies[f.Bucket] = map[group]tally{}
	}
	g := group{f.Kind, f.Repaired}
	t := p.tallies[f.Bucket][g]
	hasRoom := t.listed < listedOfAKind && p.listed[g] < listedInAll
	if hasRoom {
		t.listed++
		p.listed[g]++
	} else {
		t.unlisted++
	}
	p.tallies[f.Bucket][g] = t
	return hasRoom
}

func (p *Printer) warn(message string) {
	p.progress.Clear()
	fmt.Fprintln(p.Err, "warning: "+terminal.Message(message))
}

func (p *Printer) update(bucket string, sofar Summary) {
	line := fmt.Sprintf("%s read, %s", terminal.Plural(sofar.Documents, "document", "documents"), terminal.Plural(sofar.Found, "difference", "differences"))
	if p.repairs {
		line += fmt.Sprintf(", %s repaired", terminal.Count(sofar.Repaired))
	}
	line += fmt.Sprintf("; %s of %s begun, in %s", terminal.Count(sofar.Buckets), terminal.Plural(sofar.Chosen, "bucket", "buckets"), bucket)
	p.progress.Update("%s", line)
	if time.Since(p.loggedAt) >= logEvery && !terminal.IsTerminal(p.Err) {
		p.loggedAt = time.Now()
		fmt.Fprintln(p.Err, terminal.Text(line))
	}
}

// End prints what a run returned, apart from the error itself.
func (p *Printer) End(s Summary, err error) {
	p.progress.Clear()
	p.printUnlisted()
	if err != nil {
		if s.Documents+s.Found > 0 {
			fmt.Fprintln(p.Err, p.stopped(s, err))
		}
		return
	}
	if s.Changing > 0 {
		p.warn("not judged, because both sides changed at every reading: " + terminal.Plural(s.Changing, "document", "documents"))
	}
	if s.Unchecked > 0 {
		p.warn(terminal.Plural(s.Unchecked, "object", "objects") + " changed after every write; run the repair again")
	}
	if p.JSON != nil {
		fmt.Fprintln(p.Err, s)
	} else {
		fmt.Fprintln(p.Out, s)
	}
}

func (p *Printer) printUnlisted() {
	isShortened := false
	for _, bucket := range slices.Sorted(maps.Keys(p.tallies)) {
		for _, kind := range []Kind{Missing, Extra, Different, WrongMaster} {
			for _, repaired := range []bool{true, false} {
				if n := p.tallies[bucket][group{kind, repaired}].unlisted; n > 0 {
					isShortened = true
					f := Finding{Kind: kind, Bucket: bucket, Repaired: repaired}
					fmt.Fprintf(p.Out, "%s: %s not listed%s\n", f.subject(), terminal.Plural(n, "document", "documents"), f.outcome())
				}
			}
		}
	}
	if isShortened {
		fmt.Fprintln(p.Out, "--all or --json lists every document.")
	}
}

// stopped keeps the list so far from being taken for the whole.
func (p *Printer) stopped(sofar Summary, err error) string {
	stopped := "Stopped early, with " + terminal.Plural(sofar.Documents, "document", "documents") + " read"
	if !p.repairs {
		return stopped + ", so the list is incomplete."
	}
	stopped += " and " + terminal.Count(sofar.Repaired) + " repaired."
	if errors.Is(err, ErrDeleteLimit) {
		return stopped
	}
	return stopped + " Run the repair again to finish."
}
