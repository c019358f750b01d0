package wire_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"mongo-processor/internal/wire"
)

func FuzzWhatParseAcceptsIsWrittenSoAsToReadTheSame(f *testing.F) {
	for _, seed := range []string{
		`{"canary":true,"type":"heartbeat","upTo":"2026-03-01T12:00:00.5Z","restarted":"2026-03-01T11:00:00+02:00"}`,
		`{"canary":true,"type":"heartbeat","upTo":7}`,
		`{"canary":true,"type":"delBucket","bucket":"b\u0000\ud800","incarnation":"u"}`,
		`{"canary":true,"type":"putBucket","bucket":"b","record":{"_id":"b","value":{"n":[1,2.0,{"$numberLong":"3"},[]],"":null}}}`,
		`{"canary":true,"type":"putBucket","bucket":"b","record":{"_id":"b","d":{"$date":"2026-03-01T12:00:00Z"},"t":{"\u0024date":1}}}`,
		`{"canary":true,"type":"putBucket","bucket":"b","record":{"_id":"b","x":{"$novel":1},"_id":"c"}}`,
		`{"canary":true,"type":"putBucket","bucket":"b","record":{"$oid":"000000000000000000000000"}}`,
		`{"canary":true,"type":"putBucket","bucket":"b","record":{"_id":"b"`,
		`{"canary":true}`, `["canary"]`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		entry, err := wire.Parse(value)
		if err != nil && entry == nil {
			t.Fatalf("an error comes without the entry's type: %v", err)
		}
		if err != nil || entry == nil {
			return
		}
		if entry.Type == wire.PutBucket && entry.Document.Validate() != nil {
			t.Fatalf("the record is malformed: %x", []byte(entry.Document))
		}
		text, err := entry.Append(nil)
		if err != nil {
			t.Fatalf("%+v cannot be written: %v", entry, err)
		}
		if again, err := wire.Parse(text); err != nil || !cmp.Equal(again, entry) {
			t.Fatalf("%+v is written as %s, and read as %+v, %v", entry, text, again, err)
		}
	})
}
