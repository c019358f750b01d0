package parked

import (
	"cmp"
	"context"
	"slices"
)

// Tally is how many entries have one cause and one bucket.
type Tally struct {
	Cause Cause `json:"cause"`
	// Bucket is empty where it could not be read.
	Bucket  string `json:"bucket"`
	Entries int    `json:"entries"`
}

// Tallies counts the chosen entries, and returns the largest count first. It
// keeps one page of entries, and walks so that no number of them times out.
func (s *Store) Tallies(ctx context.Context, filter Filter) ([]Tally, error) {
	counts := map[Tally]int{}
	err := s.Walk(ctx, filter, Summary, func(page []*Entry) error {
		for _, entry := range page {
			counts[Tally{Cause: entry.Cause, Bucket: entry.Bucket}]++
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var tallies []Tally
	for tally, count := range counts {
		tally.Entries = count
		tallies = append(tallies, tally)
	}
	slices.SortFunc(tallies, func(a, b Tally) int {
		return cmp.Or(cmp.Compare(b.Entries, a.Entries), cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.Bucket, b.Bucket))
	})
	return tallies, nil
}
