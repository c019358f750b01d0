// Package jsonlines reads JSON Lines as people save and pipe them, in constant
// memory, and without waiting for more input than the next line.
package jsonlines

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/flate"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
)

const bufferSize = 64 << 10

// Line is one line that is not blank.
type Line struct {
	// Number counts from 1, blank lines included.
	Number int
	// Value is the caller's to keep.
	Value []byte
	// Err is set, in place of Value, for a line that is known to be unusable.
	Err error
}

// Reader reads lines, from plain or gzipped UTF-8 or UTF-16.
type Reader struct {
	source io.Reader
	limit  int

	lines  *bufio.Scanner
	end    byte // the byte that ends a line
	number int
	// dropped counts the bytes of the current line that were let go, as it is too long.
	dropped int
	// wasArray says that they opened an array, as a whole export on one line does.
	wasArray bool
	// ahead holds the lines that were read to judge the file's shape.
	ahead []Line
	err   error
}

// NewReader returns a reader of lines of up to limit bytes. It reads nothing yet.
func NewReader(source io.Reader, limit int) *Reader {
	return &Reader{source: source, limit: limit, end: '\n'}
}

// Next returns the next line, or io.EOF. Any other error names its line, and is final too.
func (r *Reader) Next() (Line, error) {
	if r.lines == nil && r.err == nil {
		r.start()
	}
	if len(r.ahead) > 0 {
		line := r.ahead[0]
		r.ahead = r.ahead[1:]
		return line, nil
	}
	return r.read()
}

// start tells a file of another shape from one whose first line is merely bad.
func (r *Reader) start() {
	text, err := decode(r.source)
	if err != nil {
		r.fail(err)
		return
	}
	r.lines = bufio.NewScanner(text)
	r.lines.Buffer(make([]byte, bufferSize), math.MaxInt) // split keeps to the limit
	r.lines.Split(r.split)

	first, err := r.read()
	if err != nil {
		return
	}
	r.ahead = []Line{first}
	if !isUnfinished(first.Value) {
		return
	}
	if second, err := r.read(); err == nil {
		r.ahead = append(r.ahead, second)
		if err := spansLines(first.Value, second.Value); err != nil {
			r.ahead, r.err = nil, fmt.Errorf("line %d: %w", first.Number, err)
		}
	}
}

func (r *Reader) read() (Line, error) {
	for r.err == nil {
		r.dropped = 0
		if !r.lines.Scan() {
			r.fail(cmp.Or(r.lines.Err(), io.EOF))
			break
		}
		r.number++
		// Files that were joined have a byte order mark in the middle.
		value := bytes.TrimPrefix(bytes.TrimRight(r.lines.Bytes(), " \t\r\n"), []byte("\uFEFF"))
		switch {
		case r.dropped == 0 && isArray(value), r.dropped > 0 && r.wasArray:
			return Line{Number: r.number, Err: errArrayLine}, nil
		case r.dropped > 0 || len(value) > r.limit:
			size := r.dropped + len(r.lines.Bytes())
			return Line{Number: r.number, Err: fmt.Errorf("the line is %d bytes, over the limit of %d", size, r.limit)}, nil
		case len(bytes.TrimSpace(value)) > 0:
			return Line{Number: r.number, Value: bytes.Clone(value)}, nil
		}
	}
	return Line{}, r.err
}

// endsInCR matches a first line that ends in a bare CR, which is otherwise only white space to JSON.
var endsInCR = regexp.MustCompile(`^[^\n]*[}"]\r[{"]`)

// split is a bufio.SplitFunc that goes on past a line that is too long, and keeps
// back one that a read error cut short.
func (r *Reader) split(data []byte, atEOF bool) (advance int, line []byte, _ error) {
	const margin = len("\uFEFF\r{")
	if r.number == 0 && bytes.IndexByte(data, '\r') >= 0 && endsInCR.Match(data) {
		r.end = '\r'
	}
	switch end := bytes.IndexByte(data, r.end); {
	case end >= 0:
		return end + 1, data[:end], nil
	case atEOF && r.lines.Err() == nil:
		return len(data), data, bufio.ErrFinalToken
	case !atEOF && len(data) > r.limit+margin:
		if r.dropped == 0 {
			r.wasArray = isArray(data)
		}
		r.dropped += len(data)
		return len(data), nil, nil
	}
	return 0, nil, nil
}

func (r *Reader) fail(err error) {
	switch _, isCorrupt := errors.AsType[flate.CorruptInputError](err); {
	case errors.Is(err, io.EOF):
		r.err = io.EOF
		return
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("the gzip data ends too soon: the file is truncated")
	case errors.Is(err, gzip.ErrChecksum):
		err = errors.New("the gzip data is damaged: its checksum is wrong, so earlier lines may be too")
	case isCorrupt, errors.Is(err, gzip.ErrHeader):
		err = fmt.Errorf("the gzip data is damaged: %w", err)
	}
	r.err = fmt.Errorf("line %d: %w", r.number+1, err)
}
