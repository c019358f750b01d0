package apply_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"mongo-processor/internal/jsonlines"
	"mongo-processor/internal/store/batch"
	"mongo-processor/processor"
)

func TestAFileOfWrappedEntriesIsReadAsOneOfPlainOnes(t *testing.T) {
	for form, wrap := range map[string]func(string) string{
		"encoded twice": strconv.Quote,
		"a struct":      func(e string) string { return `{"schema":null,"payload":` + e + `}` },
		"a string":      func(e string) string { return `{"schema":{"type":"string"},"payload":` + strconv.Quote(e) + `}` },
	} {
		a, b := wrap(`{"type":"del","bucket":"b","key":"a"}`), wrap(`{"type":"del","bucket":"b","key":"b"}`)
		for shape, text := range map[string]string{
			"LF":                 a + "\n" + b + "\n",
			"CR":                 a + "\r" + b + "\r",
			"CRLF, with a BOM":   "\uFEFF" + a + "\r\n" + b,
			"UTF-16 with no BOM": strings.Join(strings.Split(a+"\n"+b+"\n", ""), "\x00") + "\x00",
		} {
			var names []string
			_, err := newJob(strings.NewReader(text), func(ctx context.Context, items []*batch.Item) ([]processor.Result, error) {
				for _, item := range items {
					names = append(names, item.Step.Address().Name)
				}
				return writeAll(ctx, items)
			}).Run(t.Context())
			if err != nil || !slices.Equal(names, []string{"a", "b"}) {
				t.Errorf("%s, %s: read %q, error %v", form, shape, names, err)
			}
		}
		tally, err := newJob(strings.NewReader("[\n"+a+",\n"+b+"\n]\n"), writeAll).Run(t.Context())
		if !errors.Is(err, jsonlines.ErrOtherFormat) || tally.Entries > 0 {
			t.Errorf("%s, in an array: got %v, error %v", form, tally, err)
		}
	}
}
