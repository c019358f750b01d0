package object_test

import (
	"encoding/hex"
	"strings"
	"testing"

	"mongo-processor/internal/rawdoc"
	"mongo-processor/object"
)

func TestAddressesOverlapWhenTheyMayShareADocument(t *testing.T) {
	at := func(bucket, name string, ids ...string) object.Address {
		return object.Address{Bucket: bucket, Name: name, VersionIDs: ids}
	}
	for _, c := range []struct {
		a, b object.Address
		want bool
	}{
		{at("b", "k", "1"), at("b", "k", "", "1"), true},
		{at("b", "k"), at("b", "k", "1"), true},
		{at("b", "k", "1"), at("b", "k", "2"), false},
		{at("b", "k", "1"), at("b", "k", ""), false},
		{at("b", "k"), at("b", "l"), false},
		{at("b", "k"), at("c", "k"), false},
		{at("b", ""), at("b", ""), false},
	} {
		if c.a.Overlaps(c.b) != c.want || c.b.Overlaps(c.a) != c.want {
			t.Errorf("%q and %q: want %v, both ways", c.a, c.b, c.want)
		}
	}
}

func TestEachKeyFormatSpellsAndReadsItsOwnIDs(t *testing.T) {
	for _, c := range []struct {
		format      object.KeyFormat
		version, id string
	}{
		{object.V0, "", "k"}, {object.V0, "1", "k\x001"}, {object.V1, "", "\x7fMk"}, {object.V1, "1", "\x7fVk\x001"},
	} {
		name, version, ok := c.format.ParseDocumentID(c.id)
		if id := c.format.DocumentID("k", c.version); id != c.id || name != "k" || version != c.version || !ok {
			t.Errorf("%q: spelt %q, read as %q, %q, %v", c.id, id, name, version, ok)
		}
	}
	for _, id := range []string{"", "k", "\x7fM", "\x7fVk", "\x7fVk\x00", "\x7fMk\x001"} {
		if _, _, ok := object.V1.ParseDocumentID(id); ok {
			t.Errorf("%q was taken for a v1 id", id)
		}
	}
}

const shortID, shortSpelling = "98289999999998999999RG001  ", "aJbtU3aUGMFx00000000001I4j3QKItW"

func TestAVersionIDIsSpeltInBase62OrHexByItsShape(t *testing.T) {
	for id, want := range map[string]string{
		shortID: shortSpelling,
		"00000000000000000061\x00\x00\x00\x00\x00\x00\x3e": "00000000000Z00000000000000000010",
		shortID + "x":       hex.EncodeToString([]byte(shortID + "x")),
		shortID[:26] + "?1": hex.EncodeToString([]byte(shortID[:26] + "?1")),
		"v":                 "76",
	} {
		if got, err := object.EncodeVersionID(id); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", id, got, err, want)
		}
	}
	if got, err := object.EncodeVersionID("x" + shortID[1:]); err == nil {
		t.Errorf("an id that does not start with 20 digits was spelt %q", got)
	}
}

func TestASpellingNamesItsVersionOrNone(t *testing.T) {
	for _, id := range []string{shortID, shortID + "abcdef?1", shortID + "x"} {
		spelling, _ := object.EncodeVersionID(id)
		if got, ok := object.DecodeVersionID(spelling); got != id || !ok {
			t.Errorf("%q was spelt %q and read as %q", id, spelling, got)
		}
	}
	for _, spelling := range []string{
		"", "null", "76", shortSpelling[1:], "-" + shortSpelling[1:], "_" + shortSpelling[1:],
		strings.Repeat("0", 32), strings.Repeat("0", 33), strings.Repeat("z", 34),
	} {
		if id, ok := object.DecodeVersionID(spelling); ok {
			t.Errorf("%q was read as %q", spelling, id)
		}
	}
}

func TestABucketRecordMayHoldNullsButNotNonsense(t *testing.T) {
	read := func(text string) (*object.Bucket, error) {
		record, err := rawdoc.FromJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return object.ParseBucket(record)
	}
	b, err := read(`{"_id":"b","vFormat":null,"value":{"isNFS":null,"notificationConfiguration":null,
		"replicationConfiguration":{"role":null,"rules":[{"id":"r","enabled":false,"prefix":null}]}}}`)
	if err != nil || b.Format != object.V0 || b.IsNFS != nil || b.IsFollowed() {
		t.Errorf("got %+v, %v", b, err)
	}
	for text, field := range map[string]string{
		`{"_id":"b"}`:                           "value:",
		`{"_id":"b","vFormat":"v2","value":{}}`: "vFormat:",
		`{"_id":"b","value":{"replicationConfiguration":{"rules":1}}}`: "value.replicationConfiguration:",
	} {
		if _, err := read(text); err == nil || !strings.HasPrefix(err.Error(), field) {
			t.Errorf("%s: got %v, want an error for %s", text, err, field)
		}
	}
}
