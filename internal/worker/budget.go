package worker

import (
	"errors"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// decompressedBytes is how much may be decompressed between two polls. The fetch
// limits cannot bound it: a few kilobytes can hold hundreds of megabytes.
const decompressedBytes = 12 << 20

var errOverBudget = errors.New("enough has been decompressed for one poll")

// decompressBudget refuses further record batches once the budget is spent. The
// client keeps what it has decoded of each partition, and fetches the rest again.
type decompressBudget struct {
	kgo.Decompressor
	spent atomic.Int64
}

func newDecompressBudget() *decompressBudget {
	return &decompressBudget{Decompressor: kgo.DefaultDecompressor()}
}

func (b *decompressBudget) Decompress(src []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if b.spent.Load() >= decompressedBytes {
		return nil, errOverBudget
	}
	out, err := b.Decompressor.Decompress(src, codec)
	b.spent.Add(int64(len(out)))
	return out, err
}

func (b *decompressBudget) reset() { b.spent.Store(0) }
