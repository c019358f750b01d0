package verify

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/store/buckets"
	"mongo-processor/internal/store/history"
	"mongo-processor/internal/store/sink"
	"mongo-processor/internal/when"
	"mongo-processor/internal/wire"
)

// recordVerdict is how a bucket's records differed at one reading.
type recordVerdict struct {
	*bucket
	verdict
	// mirrored is true if the stream or a repair made the sink's record, and
	// sitesOwn if a repair must leave it alone. Neither is, where it may be taken over.
	mirrored, sitesOwn bool
}

// compareRecord reports or repairs the sink's record, and returns the bucket if its objects are to be compared.
func (r *run) compareRecord(ctx context.Context, b *bucket) (*bucket, error) {
	v, err := r.lastingVerdict(ctx, b)
	if err == nil && v.differs() {
		f := Finding{Kind: v.kind, Bucket: b.name, Fields: v.fields}
		if r.Repair {
			if v, f.Reason, err = r.mendRecord(ctx, v); err != nil {
				return nil, err
			}
			f.Repaired = f.Reason == ""
		}
		err = r.report(f)
	}
	switch {
	case err != nil:
		return nil, err
	case v.sitesOwn && !v.source.exists():
		r.leaveOpen(b.name)
		r.warnf("bucket %q is on the sink only, and is this site's own, so it is neither compared nor changed; if production has deleted it, delete it on this site", b.name)
		return nil, nil
	case !v.isOnBothSides(), r.Repair && v.isObsolete():
		return nil, nil // one bucket's objects must not go into another, which may have another owner
	default:
		return v.bucket, nil
	}
}

// lastingVerdict reads records that differ again, until they stand still.
func (r *run) lastingVerdict(ctx context.Context, b *bucket) (v recordVerdict, err error) {
	err = inTurn(ctx, r.checks, func() error {
		v, err = r.judgeRecord(ctx, b)
		return err
	})
	for readings, moves := 0, true; err == nil && v.differs() && moves && readings < maxReadings; readings++ {
		r.progress(b.name)
		if err := when.Sleep(ctx, r.MinAge); err != nil {
			return v, err
		}
		before := v
		err = inTurn(ctx, r.checks, func() error {
			v, err = r.rereadRecord(ctx, b.name)
			return err
		})
		moves = err == nil && !v.isAs(before)
	}
	return v, err
}

func (r *run) rereadRecord(ctx context.Context, name string) (recordVerdict, error) {
	found, err := r.readBuckets(ctx, []string{name})
	if err != nil {
		return recordVerdict{}, err
	}
	return r.judgeRecord(ctx, found[0])
}

func (v recordVerdict) isAs(other recordVerdict) bool {
	return bytes.Equal(v.source.raw, other.source.raw) && bytes.Equal(v.sink.raw, other.sink.raw)
}

// isObsolete reports whether the mirror made the sink's bucket after one that production no longer has.
func (v recordVerdict) isObsolete() bool {
	return v.mirrored && (!v.source.exists() || v.source.incarnation() != v.sink.incarnation())
}

func (r record) incarnation() string { return wire.Incarnation(r.raw) }

func (r *run) judgeRecord(ctx context.Context, b *bucket) (recordVerdict, error) {
	v := recordVerdict{bucket: b}
	if !b.sink.exists() {
		if b.source.exists() {
			v.kind = MissingBucket
		}
		return v, b.malformed()
	}
	var lacksLine bool
	err := attempt(ctx, fmt.Sprintf("look up bucket %q on the sink", b.name), func(ctx context.Context) (err error) {
		v.mirrored, err = buckets.NewStore(r.Sink).Mirrored(ctx, b.name, b.sink.incarnation())
		if id := buckets.LineID(b.sink.raw); err == nil && v.mirrored && id != "" {
			lines, err := sink.All[bson.Raw](ctx, r.Sink.DB.Collection(buckets.Lines), sink.ByID(id))
			lacksLine = len(lines) == 0
			return err
		}
		return err
	})
	// In a mirror, a record that was copied from production by hand is production's too.
	isCopy := b.isExact() && b.sink.incarnation() != "" && b.sink.incarnation() == b.source.incarnation()
	v.sitesOwn = !v.mirrored && !isCopy && (!r.Adopt || !b.source.exists())
	switch {
	case err != nil || v.sitesOwn && !b.source.exists():
		return v, err
	case b.malformed() != nil:
		return v, b.malformed()
	case !b.source.exists():
		v.kind = ExtraBucket
	case v.sitesOwn:
		v.fields = differingSettings(b.source.raw, b.sink.raw)
	default:
		v.fields = history.ChangedSettings(b.source.raw, b.sink.raw)
		if lacksLine {
			v.fields = append(v.fields, buckets.Lines)
		}
	}
	if slices.Sort(v.fields); len(v.fields) > 0 {
		v.kind = DifferentBucket
	}
	return v, nil
}
