package verify

import (
	"context"
	"errors"
	"slices"
	"time"

	"mongo-processor/internal/store/batch"
	"mongo-processor/internal/store/sink"
)

const (
	// batchSize is how many suspects are read again, and repaired, at once.
	batchSize = 1000
	// maxSuspects makes the walk wait for the second readings. It is enough to
	// keep a first sync writing while later suspects settle.
	maxSuspects = 20 * batchSize
	// maxReadings is how often a document that keeps changing is read again.
	maxReadings = 3
)

// suspect is a document that differed when it was last read.
type suspect struct {
	bucket, name, versionID string
	seen                    marks
	due                     time.Time
	readings                int
	// sinkMoved shows that some writer is keeping the sink's document up.
	sinkMoved bool
}

func (r *run) suspect(b *bucket, name, versionID string, seen marks) {
	r.suspects = append(r.suspects, suspect{bucket: b.name, name: name, versionID: versionID, seen: seen, due: time.Now().Add(r.Settle)})
}

// confirmDue works off the full batches that have settled, and waits if there are too many.
func (r *run) confirmDue(ctx context.Context) error {
	for len(r.suspects) >= maxSuspects || len(r.suspects) >= batchSize && time.Now().After(r.suspects[batchSize-1].due) {
		if err := r.confirmOldest(ctx); err != nil {
			return err
		}
	}
	return nil
}

// confirmOldest reads the oldest batch of suspects again, once it has settled.
func (r *run) confirmOldest(ctx context.Context) error {
	n := 1
	for n < min(batchSize, len(r.suspects)) && r.suspects[n].bucket == r.suspects[0].bucket {
		n++
	}
	suspects := r.suspects[:n]
	r.suspects = r.suspects[n:]
	if err := batch.Sleep(ctx, time.Until(suspects[n-1].due)); err != nil {
		return err
	}
	b, err := r.readBucket(ctx, suspects[0].bucket)
	if err != nil {
		return err
	}
	if b.source == nil || b.sink == nil {
		return r.reportRecord(b) // it was deleted during the run, and its suspects with it
	}
	defer r.progress(b.name)
	return r.confirm(ctx, b, suspects)
}

func (r *run) confirm(ctx context.Context, b *bucket, suspects []suspect) error {
	targets, places := targetsOf(suspects)
	budget := readBudget
	if len(suspects) == 1 {
		budget = 0
	}
	readings, err := r.reread(ctx, b, targets, budget)
	if half := len(suspects) / 2; errors.Is(err, sink.ErrTooLarge) {
		if err := r.confirm(ctx, b, suspects[:half]); err != nil {
			return err
		}
		return r.confirm(ctx, b, suspects[half:])
	} else if err != nil {
		return err
	}

	var findings []Finding
	for _, s := range suspects {
		o := readings[places[s.name]]
		v, err := b.judgeAt(ctx, o, s.versionID)
		if err != nil {
			return err
		}
		if v.differs() && r.stands(s, o.marks(s.versionID)) {
			findings = append(findings, Finding{Kind: v.kind, Bucket: b.name, Key: s.name, VersionID: s.versionID, Fields: v.fields})
		}
	}
	r.explainMoves(findings)
	if r.writer != nil && len(findings) > 0 {
		if err := r.repair(ctx, b, readings, findings); err != nil {
			return err
		}
	}
	for _, f := range findings {
		if err := r.report(f); err != nil {
			return err
		}
	}
	return nil
}

// explainMoves says, once, why the stream has left a placement behind.
func (r *run) explainMoves(findings []Finding) {
	hasMoved := func(f Finding) bool { return slices.ContainsFunc(f.Fields, isPlacement) }
	if !r.explainedMoves && missesMoves(r.mode) && slices.ContainsFunc(findings, hasMoved) {
		r.explainedMoves = true
		r.warnf("production has moved data that the sink still points at. No location has isCRR set, so nothing counts as localized " +
			"and --repair takes production's placement; isCRR on production's locations would let the stream follow such moves (see --locations)")
	}
}

// stands reports whether a difference is more than an entry in flight. If that
// is too early to tell, the suspect goes round again.
func (r *run) stands(s suspect, now marks) bool {
	if now == s.seen {
		return true
	}
	s.sinkMoved = s.sinkMoved || now.sink != s.seen.sink
	switch s.readings++; {
	case s.readings < maxReadings:
		s.seen, s.due = now, time.Now().Add(r.Settle)
		r.suspects = append(r.suspects, s)
	case s.sinkMoved:
		r.summary.Changing++
	default:
		return true // the source moves on, and nothing follows it
	}
	return false
}

// targetsOf groups suspects by object, and gives each name's place in the result.
func targetsOf(suspects []suspect) (targets []target, places map[string]int) {
	places = make(map[string]int, len(suspects))
	for _, s := range suspects {
		place, known := places[s.name]
		if !known {
			place = len(targets)
			places[s.name], targets = place, append(targets, target{name: s.name})
		}
		if s.versionID != master {
			targets[place].versionIDs = append(targets[place].versionIDs, s.versionID)
		}
	}
	return targets, places
}
