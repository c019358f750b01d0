package parked_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"mongo-processor/config"
	"mongo-processor/internal/lab/testenv"
	"mongo-processor/internal/store/parked"
	"mongo-processor/internal/store/sink"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func storeOf(t *testing.T, entries ...*parked.Entry) *parked.Store {
	t.Helper()
	server, err := config.ParseMongoURI(testenv.MongoDB(t).URI)
	check(t, err)
	s, err := sink.Connect(t.Context(), server, "test")
	check(t, err)
	t.Cleanup(s.Close)
	store := parked.NewStore(s)
	check(t, store.SetUp(t.Context()))
	for _, entry := range entries {
		entry.Format = sink.Format
	}
	check(t, store.Put(t.Context(), entries))
	return store
}

var noon = time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)

func fourEntries(t *testing.T) *parked.Store {
	return storeOf(t,
		&parked.Entry{ID: "a", Order: 1, Topic: "one", Offset: 7, Bucket: "photos", State: parked.Parked, Cause: parked.Invalid, Error: "Content-Length (of refused.jpg)", Time: noon.Add(-time.Hour)},
		&parked.Entry{ID: "b", Order: 2, Topic: "one", Partition: 1, Offset: 7, Bucket: "late", State: parked.Waiting, Cause: parked.NoBucket, Time: noon},
		&parked.Entry{ID: "c", Order: 3, Topic: "one", Partition: 1, Offset: 8, Bucket: "late", State: parked.Waiting, Cause: parked.NoBucket, Time: noon},
		&parked.Entry{ID: "d", Order: 4, Topic: "two", Offset: 7, Bucket: "photos", State: parked.Superseded, Cause: parked.Refused, Time: noon.Add(time.Hour)},
	)
}

func TestFilters(t *testing.T) {
	store := fourEntries(t)
	for name, c := range map[string]struct {
		filter parked.Filter
		want   string
	}{
		"none":                                   {parked.Filter{}, "abcd"},
		"ids, in the order of parking":           {parked.Filter{IDs: []string{"d", "a"}}, "ad"},
		"a topic":                                {parked.Filter{Topic: "two"}, "d"},
		"buckets":                                {parked.Filter{Buckets: []string{"late", "other"}}, "bc"},
		"states":                                 {parked.Filter{States: []parked.State{parked.Parked, parked.Superseded}}, "ad"},
		"a record":                               {parked.Filter{Partitions: []int32{1}, Offsets: []int64{7}}, "b"},
		"a cause, which is not sought in errors": {parked.Filter{Cause: "Refused"}, "d"},
		"part of an error":                       {parked.Filter{Cause: "content-length (of"}, "a"},
		"text, which is no pattern":              {parked.Filter{Cause: ".*"}, ""},
		"since, included":                        {parked.Filter{Since: noon}, "bcd"},
		"until, included":                        {parked.Filter{Until: noon}, "abc"},
		"all must be met":                        {parked.Filter{Topic: "two", Buckets: []string{"late"}}, ""},
	} {
		found, err := store.Find(t.Context(), c.filter, parked.Summary)
		if got := strings.Join(parked.IDs(found), ""); err != nil || got != c.want {
			t.Errorf("%s: got %q, want %q; error %v", name, got, c.want, err)
		}
	}
}

func TestTalliesFollowTheFilterAndPutTheLargestFirst(t *testing.T) {
	store := fourEntries(t)
	for topic, want := range map[string]string{
		"":     "[{no-bucket late 2} {invalid photos 1} {refused photos 1}]",
		"two":  "[{refused photos 1}]",
		"none": "[]",
	} {
		if got, err := store.Tallies(t.Context(), parked.Filter{Topic: topic}); err != nil || fmt.Sprint(got) != want {
			t.Errorf("topic %q: got %v, error %v", topic, got, err)
		}
	}
}

func TestDiscardSparesAnEntryThatTheFilterNoLongerChooses(t *testing.T) {
	ctx, store, waiting := t.Context(), fourEntries(t), parked.Filter{States: []parked.State{parked.Waiting}}
	page, err := store.Find(ctx, waiting, parked.Summary)
	check(t, err)
	check(t, store.Supersede(ctx, []string{"b"}))
	count, err := store.Discard(ctx, waiting, page)
	check(t, err)
	left, err := store.Find(ctx, parked.Filter{}, parked.Summary)
	if got := strings.Join(parked.IDs(left), ""); err != nil || count != 1 || got != "abd" {
		t.Errorf("%d went, and %q are left; error %v", count, got, err)
	}
}

func TestAWalkVisitsEachEntryOnceInBoundedPages(t *testing.T) {
	for name, c := range map[string]struct {
		// shared is how many entries have each order.
		entries, shared, size int
		detail                parked.Detail
		pages                 []int
	}{
		"none":                           {},
		"more than a page":               {620, 1, 1, parked.Whole, []int{500, 120}},
		"one order across a page's edge": {1100, 1010, 1, parked.Whole, []int{500, 500, 100}},
		"large values":                   {3, 1, 2 << 20, parked.Whole, []int{2, 1}},
		"large values, left unread":      {3, 1, 2 << 20, parked.Summary, []int{3}},
	} {
		t.Run(name, func(t *testing.T) {
			var entries []*parked.Entry
			for i := range c.entries {
				entries = append(entries, &parked.Entry{ID: fmt.Sprint(i), Order: int64(i / c.shared), Value: make([]byte, c.size)})
			}
			store, visited := storeOf(t, entries...), map[string]bool{}
			var pages []int
			check(t, store.Walk(t.Context(), parked.Filter{}, c.detail, func(page []*parked.Entry) error {
				pages = append(pages, len(page))
				for _, entry := range page {
					visited[entry.ID] = true
				}
				// A worker parks another meanwhile, which must not keep the walk going.
				return store.Put(t.Context(), []*parked.Entry{{ID: fmt.Sprint("new", len(pages)), Format: sink.Format, Order: 9999}})
			}))
			if len(visited) != c.entries || !slices.Equal(pages, c.pages) {
				t.Errorf("it visited %d entries, in pages of %v", len(visited), pages)
			}
		})
	}
}

func TestNames(t *testing.T) {
	for text, want := range map[string]*parked.Filter{
		"3F9C2A7BE01D44C5": {IDs: []string{"3f9c2a7be01d44c5"}},
		"2:1500":           {Partitions: []int32{2}, Offsets: []int64{1500}},
		"":                 nil, "3f9c": nil, "2:": nil, "2:-1": nil, "4294967296:1": nil,
	} {
		if got, err := parked.ParseName(text); (err != nil) != (want == nil) || err == nil && !reflect.DeepEqual(got, *want) {
			t.Errorf("%q: got %+v, error %v", text, got, err)
		}
	}
}

func TestAmongIsSortedHoweverManyBucketsAreAsked(t *testing.T) {
	t.Parallel()
	store := storeOf(t, &parked.Entry{ID: "a", Bucket: "a", State: parked.Parked}, &parked.Entry{ID: "z", Bucket: "z", State: parked.Parked})
	found, err := store.Among(t.Context(), parked.Parked, slices.Concat([]string{"z"}, slices.Repeat([]string{"none"}, 20_000), []string{"a"}))
	if check(t, err); !slices.Equal(found, []string{"a", "z"}) {
		t.Errorf("found %q", found)
	}
}
