package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"mongo-processor/internal/lab/sample"
)

// backlog is a stream of entries, and what the sink must hold after it.
type backlog struct {
	name    string
	buckets []string
	entries []entry
	// live holds each object's versions at the end, oldest first.
	live [][]sample.Object
}

type entry struct {
	sample.Object
	isDelete bool
}

// value spells the entry as the mode's producer does.
func (e entry) value(mode string) []byte {
	switch {
	case e.isDelete:
		return e.Delete()
	case mode == "ingestion":
		return e.PutAsString()
	default:
		return e.Put()
	}
}

func newBacklog(name string, buckets int) (*backlog, *rand.Rand) {
	b := &backlog{name: name}
	for i := range buckets {
		b.buckets = append(b.buckets, fmt.Sprintf("bucket-%04d", i))
	}
	return b, rand.New(rand.NewPCG(1, 2))
}

func (b *backlog) randomObject(random *rand.Rand) sample.Object {
	name := fmt.Sprintf("projects/%04x/%016x.dat", random.Uint32()>>16, random.Uint64())
	return sample.Object{Bucket: b.buckets[random.IntN(len(b.buckets))], Name: name}
}

// freshBacklog makes every entry a new object, with keys in random order. A
// padding compresses to almost nothing, which is the worst case for memory.
func freshBacklog(name string, entries, buckets, padding int) *backlog {
	b, random := newBacklog(name, buckets)
	note := strings.Repeat("x", padding)
	for i := range entries {
		o := b.randomObject(random)
		o.Version, o.Note = i+1, note
		b.entries, b.live = append(b.entries, entry{Object: o}), append(b.live, []sample.Object{o})
	}
	return b
}

// churnBacklog is 50% new versions, 10% delete markers, 15% tags, 10% legal holds and 15% deletes.
func churnBacklog(entries, names int) *backlog {
	b, random := newBacklog("churn", fewBuckets)
	objects := make([]sample.Object, names)
	for i := range objects {
		objects[i] = b.randomObject(random)
	}
	b.live = make([][]sample.Object, names)
	for len(b.entries) < entries {
		roll := random.IntN(100)
		if roll < 60 {
			at := random.IntN(names)
			o := objects[at]
			o.Version, o.IsDeleteMarker = len(b.entries)+1, roll >= 50
			b.entries, b.live[at] = append(b.entries, entry{Object: o}), append(b.live[at], o)
			continue
		}
		// At the very start there may be nothing to change.
		for range names {
			if b.change(random, random.IntN(names), roll) {
				break
			}
		}
	}
	return b
}

// change tags, holds or deletes a version of one object, if it has one that suits.
func (b *backlog) change(random *rand.Rand, at, roll int) bool {
	versions := b.live[at]
	if len(versions) == 0 {
		return false
	}
	i := random.IntN(len(versions))
	switch o := &versions[i]; {
	case o.IsDeleteMarker && roll < 85:
		return false
	case roll < 75:
		o.Tags = map[string]string{"revision": fmt.Sprint(len(b.entries))}
	case roll < 85:
		o.LegalHold = !o.LegalHold
	default:
		b.entries = append(b.entries, entry{Object: *o, isDelete: true})
		b.live[at] = slices.Delete(versions, i, i+1)
		return true
	}
	b.entries = append(b.entries, entry{Object: versions[i]})
	return true
}
