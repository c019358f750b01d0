package batch

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/internal/store/outbox"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/store/sink"
	"mongo-processor/object"
	"mongo-processor/processor"
)

// bucketAgeMargin is how much older than its bucket a waiting entry may be. It
// allows for the clocks of two sites.
const bucketAgeMargin = time.Hour

// PredatesBucket reports whether a waiting entry must be kept out of a bucket created at the given time.
func PredatesBucket(entry *parked.Entry, created time.Time) bool {
	return entry.State == parked.Waiting && entry.RecordTime.Unix() > 0 && created.Sub(entry.RecordTime) > bucketAgeMargin
}

// holdBack parks the steps that must not apply yet, though their bucket exists:
// new entries behind waiting ones, and waiting ones meant for an earlier bucket.
func (a *attempt) holdBack(ctx context.Context, reader *sink.Reader) error {
	if len(a.buckets) == 0 || !slices.ContainsFunc(a.Items, func(item *Item) bool { return item.Record != nil }) {
		return nil
	}
	waiting, err := a.parked.Buckets(ctx, parked.Waiting)
	if err != nil {
		return err
	}
	if len(waiting) == 0 && len(a.retried(false)) == 0 {
		return nil
	}
	records, err := reader.Buckets(ctx, a.buckets)
	if err != nil {
		return fmt.Errorf("read the bucket records: %w", err)
	}
	created := map[string]time.Time{}
	for _, record := range records {
		name := rawdoc.Text(rawdoc.Get(record, "_id"))
		if bucket, err := object.ParseBucket(record); err == nil { // else the pipeline says what is wrong
			created[name] = bucket.Created
		}
	}
	for i, item := range a.Items {
		bucket := item.Step.Address().Bucket
		since, exists := created[bucket]
		if !exists || item.Record == nil || item.Step.Err() != nil {
			continue
		}
		_, queued := slices.BinarySearch(waiting, bucket)
		switch sent := item.Record.Time; {
		case item.Parked == nil && queued:
			a.steps[i] = item.Step.Park(fmt.Errorf("the entry %w %q", parked.ErrQueued, bucket))
		case item.Parked != nil && PredatesBucket(item.Parked, since):
			a.steps[i] = item.Step.Park(fmt.Errorf("the entry was sent at %s and bucket %q was created at %s, so it %w",
				sent.UTC().Format(time.RFC3339), bucket, since.UTC().Format(time.RFC3339), parked.ErrEarlierBucket))
		}
	}
	return nil
}

// retried returns the parked entries that the batch tries again; with applied,
// only those that are not parked once more.
func (a *attempt) retried(applied bool) []*parked.Entry {
	var entries []*parked.Entry
	for i, item := range a.Items {
		if item.Parked != nil && (!applied || a.results[i].Outcome != processor.Parked) {
			entries = append(entries, item.Parked)
		}
	}
	return entries
}

// park stores what the batch parked, supersedes what it overtook, and answers its records.
func (a *attempt) park(ctx context.Context) error {
	replayable, err := a.replayable(ctx)
	if err != nil {
		return err
	}
	var answers outbox.Answers
	var entries []*parked.Entry
	var superseded []string
	for i, item := range a.Items {
		result := &a.results[i]
		answered := item.Record != nil && (item.Parked == nil && a.options.Feedback || item.Parked != nil && item.Parked.Answered)
		if result.Outcome != processor.Parked {
			if answered {
				answers.Ack(item.Record)
			}
			superseded = append(superseded, replayable.overtake(item, result)...)
			continue
		}
		if item.Record == nil {
			continue
		}
		entry, isNews := a.entryFor(i)
		entry.Answered = answered
		if answered && isNews {
			answers.Nack(item.Record, entry.Error)
		}
		entries = append(entries, entry)
		replayable.add(entry)
	}
	if err := a.parked.Put(ctx, entries); err != nil {
		return err
	}
	if err := a.parked.Supersede(ctx, superseded); err != nil {
		return err
	}
	return a.outbox.Add(ctx, &answers)
}

// entryFor returns what to store for a parked item, and whether its cause is new.
// A replay that fails leaves the entry as it was.
func (a *attempt) entryFor(i int) (_ *parked.Entry, isNews bool) {
	item, result := a.Items[i], a.results[i]
	if item.Parked == nil {
		entry := parked.New(item.Record, result, a.order+int64(i))
		entry.Mode = a.options.Mode
		return entry, true
	}
	entry := new(*item.Parked)
	if entry.State == parked.Waiting {
		entry.SetCause(result.Err)
	}
	return entry, entry.State != item.Parked.State
}

// replayable holds the parked entries that a later one would supersede, by object.
type replayable map[sink.Object][]*parked.Entry

// replayable reads those about the batch's objects, only in buckets that have any.
func (a *attempt) replayable(ctx context.Context) (replayable, error) {
	found := replayable{}
	if len(a.buckets) == 0 {
		return found, nil
	}
	buckets, err := a.parked.Buckets(ctx, parked.Parked)
	if err != nil || len(buckets) == 0 {
		return found, err
	}
	var names []string
	for _, result := range a.results {
		if _, has := slices.BinarySearch(buckets, result.Address.Bucket); has && result.Bucket != nil {
			names = append(names, result.Address.Name)
		}
	}
	if len(names) == 0 {
		return found, nil
	}
	entries, err := a.parked.Replayable(ctx, a.buckets, names)
	for _, entry := range entries {
		found.add(entry)
	}
	return found, err
}

func (r replayable) add(entry *parked.Entry) {
	if entry.State == parked.Parked {
		key := sink.Object{Bucket: entry.Bucket, Name: entry.Name}
		r[key] = append(r[key], entry)
	}
}

// overtake removes, and returns the ids of, the entries whose replay could undo a result.
func (r replayable) overtake(item *Item, result *processor.Result) (ids []string) {
	key := sink.Object{Bucket: result.Address.Bucket, Name: result.Address.Name}
	if len(r[key]) == 0 || item.settles {
		return nil
	}
	order := int64(math.MaxInt64)
	if item.Parked != nil {
		order = item.Parked.Order
	}
	reached := reach(result)
	r[key] = slices.DeleteFunc(r[key], func(entry *parked.Entry) bool {
		overtaken := entry.Order < order && reached.Overlaps(entry.Address())
		if overtaken {
			ids = append(ids, entry.ID)
		}
		return overtaken
	})
	return ids
}

// reach widens a result's address to every document whose replay could undo it.
func reach(result *processor.Result) object.Address {
	address := result.Address
	for _, change := range result.Changes {
		switch {
		case change.VersionID != "":
		case change.After != nil && change.After.VersionID() == "":
			// A put of any version would replace this unversioned master.
			address.VersionIDs = nil
			return address
		default:
			address.VersionIDs = append(slices.Clip(address.VersionIDs), "")
		}
	}
	return address
}
