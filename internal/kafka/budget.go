package kafka

import (
	"errors"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// MaxBatchBytes is the most that one record batch may decompress to, unless a
	// client says otherwise. That can take three times as much memory.
	MaxBatchBytes = 96 << 20
	// bytesPerPoll is how much may be decompressed between two polls. The fetch
	// limits cannot bound it: a few kilobytes can hold hundreds of megabytes.
	bytesPerPoll = 12 << 20
)

// ErrOverBudget is the error of a fetch that the next poll will make again.
var ErrOverBudget = errors.New("enough has been decompressed for one poll")

// Budget is a decompressor that refuses further record batches once it is spent.
// The client keeps what it has decoded of each partition, and fetches the rest again.
type Budget struct {
	inner kgo.Decompressor
	spent atomic.Int64
}

// NewBudget returns a budget with the limit on a record batch that like has.
func NewBudget(like *kgo.Client) *Budget {
	inner, _ := like.OptValue(kgo.WithDecompressor).(kgo.Decompressor) // a client always has one
	return &Budget{inner: inner}
}

// Decompress implements kgo.Decompressor.
func (b *Budget) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if b.spent.Load() >= bytesPerPoll {
		return nil, ErrOverBudget
	}
	out, err := b.inner.Decompress(src, codec)
	b.spent.Add(int64(len(out)))
	return out, err
}

// Reset must follow each poll.
func (b *Budget) Reset() { b.spent.Store(0) }
