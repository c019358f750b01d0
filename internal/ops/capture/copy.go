package capture

import (
	"bytes"
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"mongo-processor/internal/rawdoc"
)

const (
	pieceDocuments = 2000
	// pieceTime bounds how long the stream waits for a piece of many small buckets.
	pieceTime = 50 * time.Millisecond
)

// copyPiece sends the next documents of the buckets that wait for their copy.
func (f *follower) copyPiece(ctx context.Context) error {
	read, began := readings{}, time.Now()
	count, size := 0, 0
	for b := f.buckets.nextToCopy(); b != nil && count < pieceDocuments && size < BatchBytes && time.Since(began) < pieceTime; b = f.buckets.nextToCopy() {
		finished, err := f.source.walk(ctx, f.position.LastEvent, b.name, b.CopiedTo, pieceDocuments, func(document bson.Raw) bool {
			read.add(f.encoder, b, document)
			count, size = count+1, size+len(document)
			// An _id that is too long for the position cannot end a piece.
			id := rawdoc.Get(document, "_id")
			if len(id.Value) > 2*maxID {
				return true
			}
			b.CopiedTo = bson.RawValue{Type: id.Type, Value: bytes.Clone(id.Value)}
			return size < BatchBytes
		})
		if err != nil {
			return err
		}
		if finished {
			b.Uncopied, b.CopiedTo = false, bson.RawValue{}
		}
		f.buckets.changed[b.name] = true
	}
	f.position.Copied += int64(count)
	if err := f.sendReadings(ctx, read); err != nil || f.buckets.nextToCopy() != nil {
		return err
	}
	// The copy holds no one instant until the stream has passed its last reading.
	now, err := f.source.now(ctx)
	f.position.NotUpTo = now
	return err
}
