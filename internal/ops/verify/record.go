package verify

import (
	"context"

	"mongo-processor/internal/store/batch"
)

// compareRecord reports how the sink's record differs, and returns the bucket as it last read it.
func (r *run) compareRecord(ctx context.Context, b *bucket) (_ *bucket, err error) {
	if err := b.malformed(); err != nil || b.recordFinding().Kind == "" {
		return b, err
	}
	r.progress(b.name)
	if err := batch.Sleep(ctx, r.MinAge); err != nil {
		return nil, err
	}
	err = inTurn(ctx, r.checks, func() error {
		b, err = r.readBucket(ctx, b.name)
		return err
	})
	if err != nil {
		return nil, err
	}
	f := b.recordFinding()
	switch {
	case f.Kind == "":
		return b, nil
	case !r.Repair:
	case f.Kind == MissingBucket:
		f.Reason = "create the bucket on this site, then repair again"
	default:
		f.Reason = "a repair does not change a bucket; set it up on this site as production has it"
	}
	return b, r.report(f)
}

// recordFinding says how the sink's record differs from the source's. It has no kind if it does not.
func (b *bucket) recordFinding() Finding {
	if !b.source.exists() {
		return Finding{}
	}
	if !b.sink.exists() {
		return Finding{Kind: MissingBucket, Bucket: b.name}
	}
	if fields := differingSettings(b.source.raw, b.sink.raw); len(fields) > 0 {
		return Finding{Kind: DifferentBucket, Bucket: b.name, Fields: fields}
	}
	return Finding{}
}
