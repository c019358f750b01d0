package jsonlines

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// otherFormats are known by their first bytes.
var otherFormats = []struct{ magic, name, remedy string }{
	{"PK\x03\x04", "a zip archive", "unpack it first"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd", "unpack it first"},
	{"\xfd7zXZ", "compressed with xz", "unpack it first"},
	{"BZh", "compressed with bzip2", "unpack it first"},
	{"\x1f\x8b", "gzipped twice", "unpack it first"},
	{"\xff\xfe\x00\x00", "UTF-32", "save it as UTF-8"},
	{"\x00\x00\xfe\xff", "UTF-32", "save it as UTF-8"},
}

// decode returns the source's text as UTF-8.
func decode(source io.Reader) (*bufio.Reader, error) {
	in := bufio.NewReaderSize(&latched{source: source}, bufferSize)
	if startsWith(in, "\x1f\x8b") {
		in = bufio.NewReaderSize(&latched{source: &gunzip{source: in}}, bufferSize)
	}
	for _, format := range otherFormats {
		if startsWith(in, format.magic) {
			return nil, fmt.Errorf("the file is %s, %w; %s", format.name, ErrOtherFormat, format.remedy)
		}
	}
	if order := utf16Order(in); order != nil {
		in = bufio.NewReaderSize(&fromUTF16{source: in, order: order}, bufferSize)
	}
	return in, nil
}

// startsWith waits for no more bytes than it takes to tell.
func startsWith(in *bufio.Reader, prefix string) bool {
	for n := 1; n <= len(prefix); n++ {
		if head, _ := in.Peek(n); string(head) != prefix[:n] {
			return false
		}
	}
	return true
}

// latched repeats its source's first error, which a Peek would otherwise use up.
type latched struct {
	source io.Reader
	err    error
}

func (l *latched) Read(p []byte) (n int, _ error) {
	if l.err == nil {
		n, l.err = l.source.Read(p)
	}
	return n, l.err
}

// gunzip reads the members of a gzip stream one by one, since the library would
// hold back the end of each until the next had begun.
type gunzip struct {
	source   *bufio.Reader
	member   gzip.Reader
	isInside bool
}

func (g *gunzip) Read(p []byte) (int, error) {
	if !g.isInside {
		if err := g.member.Reset(g.source); err != nil {
			return 0, explainGzip(err)
		}
		g.member.Multistream(false)
		g.isInside = true
	}
	n, err := g.member.Read(p)
	if errors.Is(err, io.EOF) {
		g.isInside, err = false, nil
	}
	return n, explainGzip(err)
}

func explainGzip(err error) error {
	_, isCorrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the gzip data ends too soon: the file is truncated")
	case errors.Is(err, gzip.ErrChecksum):
		return errors.New("the gzip data is damaged: its checksum is wrong, so earlier lines may be too")
	case isCorrupt, errors.Is(err, gzip.ErrHeader):
		return fmt.Errorf("the gzip data is damaged: %w", err)
	default:
		return err
	}
}

// utf16Order recognizes UTF-16 by a first character that could open the file, with or without a mark.
func utf16Order(in *bufio.Reader) binary.ByteOrder {
	for _, first := range strings.Split("{[ \t\r\n", "") {
		switch {
		case startsWith(in, "\xff\xfe"+first+"\x00"), startsWith(in, first+"\x00"):
			return binary.LittleEndian
		case startsWith(in, "\xfe\xff\x00"+first), startsWith(in, "\x00"+first):
			return binary.BigEndian
		}
	}
	return nil
}

// fromUTF16 turns what is not UTF-16 into what is not UTF-8, so that its line is
// refused. The usual replacement character would change an object's key unnoticed.
type fromUTF16 struct {
	source  *bufio.Reader
	order   binary.ByteOrder
	pending []byte
}

func (u *fromUTF16) Read(p []byte) (int, error) {
	for len(u.pending) == 0 || len(u.pending) < len(p) && u.source.Buffered() >= 2 {
		if err := u.decodeRune(); err != nil {
			return 0, err
		}
	}
	n := copy(p, u.pending)
	u.pending = u.pending[:copy(u.pending, u.pending[n:])]
	return n, nil
}

func (u *fromUTF16) decodeRune() error {
	const invalid = 0xff
	unit, err := u.source.Peek(2)
	size := len(unit)
	switch {
	case size == 0, size == 1 && !errors.Is(err, io.EOF):
		return err
	case size == 1:
		u.pending = append(u.pending, invalid)
	case !utf16.IsSurrogate(rune(u.order.Uint16(unit))):
		u.pending = utf8.AppendRune(u.pending, rune(u.order.Uint16(unit)))
	default:
		r := utf8.RuneError
		if pair, _ := u.source.Peek(4); len(pair) == 4 {
			r = utf16.DecodeRune(rune(u.order.Uint16(pair)), rune(u.order.Uint16(pair[2:])))
		}
		if r == utf8.RuneError {
			u.pending = append(u.pending, invalid)
		} else {
			u.pending, size = utf8.AppendRune(u.pending, r), 4
		}
	}
	_, err = u.source.Discard(size)
	return err
}
