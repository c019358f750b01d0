package jsonlines_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"mongo-processor/internal/jsonlines"
)

const limit = 100

// transcript is each line and the final error, as "number:text".
func transcript(input io.Reader) string {
	reader := jsonlines.NewReader(input, limit)
	var out []string
	for {
		line, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return strings.Join(out, " ")
		case err != nil:
			return strings.Join(append(out, err.Error()), " ")
		case line.Err != nil:
			out = append(out, fmt.Sprintf("%d:%v", line.Number, line.Err))
		default:
			out = append(out, fmt.Sprintf("%d:%s", line.Number, line.Value))
		}
	}
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func inUTF16(text string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
	return encoded
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const first, second = `{"a":"é😀�"}`, `{"b":2}`
	plain := first + "\n" + second + "\n"
	for name, saved := range map[string]string{
		"plain":             plain,
		"no last newline":   first + "\n" + second,
		"CRLF":              strings.ReplaceAll(plain, "\n", "\r\n"),
		"doubled CR":        strings.ReplaceAll(plain, "\n", "\r\r\n"),
		"CR":                strings.ReplaceAll(plain, "\n", "\r"),
		"joined, with BOMs": "\uFEFF" + first + "\n\uFEFF" + second,
		"blank last lines":  plain + "\n \t\r\n",
		"UTF-16LE":          inUTF16(plain, unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":          inUTF16(plain, unicode.BigEndian, unicode.UseBOM),
		"UTF-16, no BOM":    inUTF16(plain, unicode.LittleEndian, unicode.IgnoreBOM),
		"gzip":              gzipped(plain),
		"gzip in members":   gzipped(plain[:5]) + gzipped("") + gzipped(plain[5:]),
		"gzipped UTF-16":    gzipped(inUTF16(plain, unicode.BigEndian, unicode.IgnoreBOM)),
	} {
		for _, input := range []io.Reader{strings.NewReader(saved), iotest.OneByteReader(strings.NewReader(saved))} {
			if got := transcript(input); got != "1:"+first+" 2:"+second {
				t.Errorf("%s: got %q", name, got)
			}
		}
	}
}

func TestALineNeedNotBeAnObject(t *testing.T) {
	const twice, envelope = `"{\"a\":1}"`, `{"schema":null,"payload":"{}"}`
	plain := twice + "\n" + envelope + "\n"
	for _, saved := range []string{plain, strings.ReplaceAll(plain, "\n", "\r"), inUTF16(plain, unicode.LittleEndian, unicode.UseBOM)} {
		if got := transcript(strings.NewReader(saved)); got != "1:"+twice+" 2:"+envelope {
			t.Errorf("%q: got %q", saved, got)
		}
	}
}

func FuzzLinesComeInOrderAndWithinTheLimit(f *testing.F) {
	for _, seed := range []string{"", "{}\r{}\r", "[\n{}", "\xff\xfe{", "{\x00\x00\xd8", gzipped("{}\n{"), strings.Repeat("[{", limit)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		reader, last := jsonlines.NewReader(iotest.HalfReader(bytes.NewReader(data)), limit), 0
		for line, err := reader.Next(); err == nil; line, err = reader.Next() {
			if line.Number <= last || len(line.Value) > limit || (line.Err == nil) == (len(line.Value) == 0) {
				t.Fatalf("after line %d came %+v", last, line)
			}
			last = line.Number
		}
	})
}

func TestABadLineLeavesItsNeighboursAndTheirNumbers(t *testing.T) {
	atLimit := strings.Repeat("x", limit)
	for input, want := range map[string]string{
		"":                         "",
		"\n\n{}\n\n{}":             "3:{} 5:{}",
		"{\n{}":                    "1:{ 2:{}",
		"{\n\"text\"\n{}":          `1:{ 2:"text" 3:{}`,
		"{\"a\":\nnot JSON\n{}":    `1:{"a": 2:not JSON 3:{}`,
		"[1]\n{}":                  "1:[1] 2:{}",
		"\xff\xfe\n{}":             "1:\xff\xfe 2:{}",
		"{\"a\":\r1}\n{}":          "1:{\"a\":\r1} 2:{}",
		atLimit + "\r\n{}":         "1:" + atLimit + " 2:{}",
		"{}\n" + atLimit + "x":     "1:{} 2:the line is 101 bytes, over the limit of 100",
		`["{}"]`:                   "1:a JSON array, not a JSON object; put one entry on each line, as with: jq -c '.[]' FILE",
		"[{},{}]\n{}":              "1:a JSON array, not a JSON object; put one entry on each line, as with: jq -c '.[]' FILE 2:{}",
		"{\x00\x00\xd8\n\x00}\x00": "1:{\xff\xff\xff 2:}", // a lone surrogate in UTF-16
	} {
		if got := transcript(strings.NewReader(input)); got != want {
			t.Errorf("%q: got %q, want %q", input, got, want)
		}
	}
}

func TestAnUnusableFileGetsOneMessageWithItsLine(t *testing.T) {
	whole := gzipped("{}\n{}\n{\"a\":")
	for input, want := range map[string]string{
		"\n{\n  \"a\": 1\n}\n":         "line 2: the entry goes on over several lines",
		"[\n  {\n    \"a\": 1\n  }\n]": "line 1: the file is a JSON array",
		"[\n{},\n{}\n]":                "line 1: the file is a JSON array",
		"[{},\n{}]":                    "line 1: the file is a JSON array",
		"PK\x03\x04\n\n":               "line 1: the file is a zip archive",
		gzipped(whole):                 "line 1: the file is gzipped twice",
		whole[:4]:                      "line 1: the gzip data ends too soon",
		whole[:len(whole)-4]:           "1:{} 2:{} line 3: the gzip data ends too soon",
		whole[:len(whole)-4] + "oops":  "1:{} 2:{} line 3: the gzip data is damaged",
	} {
		if got := transcript(strings.NewReader(input)); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %q, want %q", input, got, want)
		}
	}
}

// silentPipe fails the test if it is read, as a quiet pipe would block it.
type silentPipe struct{ t *testing.T }

func (p silentPipe) Read([]byte) (int, error) {
	p.t.Error("it waited for more input")
	return 0, io.EOF
}

func TestALineIsReturnedWithoutWaitingForTheNext(t *testing.T) {
	for _, arrived := range []string{"{}\n", inUTF16("{}\n", unicode.LittleEndian, unicode.UseBOM)} {
		line, err := jsonlines.NewReader(io.MultiReader(strings.NewReader(arrived), silentPipe{t}), limit).Next()
		if err != nil || string(line.Value) != "{}" {
			t.Errorf("%q: got %q, %v", arrived, line.Value, err)
		}
	}
}

// unbroken is text that has no line end.
type unbroken struct{}

func (unbroken) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestAGigabyteLineIsSkippedWithoutBeingHeld(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := transcript(io.MultiReader(strings.NewReader("x"), io.LimitReader(unbroken{}, 1<<30-1), strings.NewReader("\n{}")))
	runtime.ReadMemStats(&after)
	if want := "1:the line is 1073741824 bytes, over the limit of 100 2:{}"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 16<<20 {
		t.Errorf("it allocated %d bytes", allocated)
	}
}
