package status

import (
	"fmt"
	"strings"
	"time"

	"mongo-processor/internal/terminal"
	"mongo-processor/internal/when"
)

// Report is the state of one topic and its sink. What is nil is absent or unknown.
type Report struct {
	Time  time.Time `json:"time"`
	Topic string    `json:"topic"`
	Group string    `json:"group"`

	CaughtUp bool `json:"caughtUp"`
	// Verdict says so in one line, or why not.
	Verdict string `json:"verdict"`

	Partitions []Partition `json:"partitions"`
	// LagEntries is the partitions' sum, and LagSeconds their greatest.
	LagEntries *int64   `json:"lagEntries"`
	LagSeconds *float64 `json:"lagSeconds"`
	Members    *int     `json:"members"`
	// NewestApplied is when the newest applied entry was sent.
	NewestApplied    time.Time `json:"newestApplied,omitzero"`
	NewestAppliedAge *float64  `json:"newestAppliedAgeSeconds"`

	Parked     int64    `json:"parked"`
	Waiting    int64    `json:"waiting"`
	WaitingFor []string `json:"waitingFor,omitempty"`
	Outbox     int64    `json:"outbox"`

	Retention *Retention `json:"retention"`
	Hold      *Hold      `json:"hold"`
	History   *History   `json:"history"`
	Remote    *Remote    `json:"remote,omitempty"`

	KafkaError string   `json:"kafkaError,omitempty"`
	Notes      []string `json:"notes,omitempty"`
}

// Partition is where one partition stands.
type Partition struct {
	Partition   int32  `json:"partition"`
	Checkpoint  *int64 `json:"checkpoint"`
	GroupOffset *int64 `json:"groupOffset"`
	LogStart    *int64 `json:"logStart"`
	LogEnd      *int64 `json:"logEnd"`
	// Next is where a worker would start.
	Next *int64 `json:"next"`
	// LagEntries counts the offsets from the first unapplied entry, and LagSeconds is its age.
	LagEntries *int64   `json:"lagEntries"`
	LagSeconds *float64 `json:"lagSeconds"`
	// OpenTransaction is the offset from which a producer's open transaction hides the log.
	OpenTransaction *int64 `json:"openTransaction,omitempty"`
	// NewestApplied is when the entry before the checkpoint was sent.
	NewestApplied time.Time `json:"newestApplied,omitzero"`
	// Owner is the group's member that has the partition; LastWorker last claimed its checkpoint.
	Owner      string `json:"owner"`
	LastWorker string `json:"lastWorker,omitempty"`
	// Gap is why a worker would stop here.
	Gap string `json:"gap,omitempty"`
}

// Retention is the topic's limits, 0 where there is none.
type Retention struct {
	Seconds float64 `json:"seconds"`
	Bytes   int64   `json:"bytes"`
	// Used is the share of Seconds that the oldest unapplied entry has lived.
	Used float64 `json:"used"`
}

// Hold is an operator's pause.
type Hold struct {
	Since  time.Time `json:"since"`
	By     string    `json:"by"`
	Reason string    `json:"reason"`
}

// History is how far back a rollback can reach.
type History struct {
	Since            time.Time `json:"since"`
	RetentionSeconds float64   `json:"retentionSeconds"`
}

func (r *Report) conclude(maxLag time.Duration) {
	reasons := r.reasons(maxLag)
	r.CaughtUp = len(reasons) == 0
	switch {
	case !r.CaughtUp:
		r.Verdict = "Not caught up: " + strings.Join(reasons, "; ")
	case *r.LagEntries > 0:
		r.Verdict = fmt.Sprintf("Caught up to within %v: %s", maxLag, r.backlog())
	case r.openTransactions() != "":
		r.Verdict = "Caught up as far as the log can be read: " + r.openTransactions()
	default:
		r.Verdict = "Caught up: nothing is left to apply, and nothing is parked"
	}
	behind := r.LagEntries != nil && *r.LagEntries > 0
	switch {
	case r.Hold != nil:
		r.Verdict += "; the sink is paused"
	case behind && r.Members != nil && *r.Members == 0:
		r.Verdict += "; no worker is running"
	}
	r.Verdict += "."
}

func (r *Report) reasons(maxLag time.Duration) (reasons []string) {
	if gaps := r.partitionsWhere(func(p Partition) bool { return p.Gap != "" }); gaps != "" {
		reasons = append(reasons, fmt.Sprintf(`the log does not go on from where the sink stands (partition %s), so workers stop until "offsets set"`, gaps))
	}
	switch {
	case r.KafkaError != "":
		reasons = append(reasons, "the lag is unknown, since Kafka did not give the topic's offsets")
	case r.LagEntries == nil:
		reasons = append(reasons, "the lag is unknown")
	case *r.LagEntries == 0:
	// An entry from a clock that runs ahead has no age yet, and still is not applied.
	case r.LagSeconds == nil, *r.LagSeconds > maxLag.Seconds(), maxLag == 0:
		reasons = append(reasons, fmt.Sprintf("%s (--max-lag is %v)", r.backlog(), maxLag))
	}
	// What follows an open transaction may hold other producers' entries, which a drain must wait for.
	if open := r.openTransactions(); open != "" && maxLag == 0 {
		reasons = append(reasons, open)
	}
	if r.Parked > 0 {
		reasons = append(reasons, terminal.Plural(r.Parked, "entry is", "entries are")+" parked")
	}
	if r.Waiting > 0 {
		reasons = append(reasons, terminal.Plural(r.Waiting, "entry is waiting for its bucket", "entries are waiting for their buckets"))
	}
	return reasons
}

func (r *Report) openTransactions() string {
	open := r.partitionsWhere(func(p Partition) bool { return p.OpenTransaction != nil })
	if open == "" {
		return ""
	}
	return "an open transaction holds back the end of partition " + open
}

func (r *Report) partitionsWhere(holds func(Partition) bool) string {
	var numbers []string
	for _, p := range r.Partitions {
		if holds(p) {
			numbers = append(numbers, fmt.Sprint(p.Partition))
		}
	}
	return strings.Join(numbers, ", ")
}

func (r *Report) backlog() string {
	entries := terminal.Plural(*r.LagEntries, "entry", "entries") + " to apply"
	if r.LagSeconds == nil {
		return entries + ", of unknown age"
	}
	return fmt.Sprintf("%s, up to %s old", entries, span(*r.LagSeconds))
}

func span(seconds float64) string { return when.Span(time.Duration(seconds * float64(time.Second))) }
