// Package jsonlines reads JSON Lines as people save and pipe them, in constant
// memory, and without waiting for more input than the next line.
package jsonlines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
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

	text *bufio.Reader
	// end is the byte that ends a line, once the first has shown which.
	end    byte
	number int
	// ahead holds the lines that were read to judge the file's shape.
	ahead []Line
	err   error
}

// NewReader returns a reader of lines of up to limit bytes. It reads nothing yet.
func NewReader(source io.Reader, limit int) *Reader { return &Reader{source: source, limit: limit} }

// Next returns the next line, or io.EOF. Any other error names its line, and is final too.
func (r *Reader) Next() (Line, error) {
	if r.text == nil && r.err == nil {
		r.start()
	}
	if len(r.ahead) > 0 {
		line := r.ahead[0]
		r.ahead = append([]Line(nil), r.ahead[1:]...)
		return line, nil
	}
	return r.read()
}

// start tells a file of another shape from one whose first line is merely bad.
func (r *Reader) start() {
	if r.text, r.err = decode(r.source); r.err != nil {
		r.err = fmt.Errorf("line 1: %w", r.err)
		return
	}
	first, err := r.read()
	if err != nil {
		return
	}
	r.ahead = []Line{first}
	if !isUnfinished(first.Value) {
		return
	}
	second, err := r.read()
	if err != nil {
		return
	}
	r.ahead = append(r.ahead, second)
	if err := spansLines(first.Value, second.Value); err != nil {
		r.ahead, r.err = nil, fmt.Errorf("line %d: %w", first.Number, err)
	}
}

func (r *Reader) read() (Line, error) {
	for r.err == nil {
		r.number++
		value, size, err := r.scan()
		if errors.Is(err, io.EOF) {
			r.err = io.EOF
		} else if err != nil {
			r.err = fmt.Errorf("line %d: %w", r.number, err)
			break
		}
		isCut := size > int64(len(value))
		// Files that were joined have a byte order mark in the middle.
		value = bytes.TrimPrefix(bytes.TrimRight(value, " \t\r\n"), []byte("\uFEFF"))
		switch {
		case isArray(value):
			return Line{Number: r.number, Err: errArrayLine}, nil
		case isCut || len(value) > r.limit:
			return Line{Number: r.number, Err: fmt.Errorf("the line is %d bytes, over the limit of %d", size, r.limit)}, nil
		case len(bytes.TrimSpace(value)) > 0:
			return Line{Number: r.number, Value: value}, nil
		}
	}
	return Line{}, r.err
}

// scan reads a line to its end, and keeps no more of it than could be used.
func (r *Reader) scan() (kept []byte, size int64, err error) {
	const margin = len("\uFEFF\r")
	if r.end == 0 {
		if kept, err = r.scanFirst(); r.end != 0 || err != nil {
			return kept, int64(len(kept)), err
		}
		r.end, size = '\n', int64(len(kept))
	}
	for {
		piece, err := r.text.ReadSlice(r.end)
		if err == nil {
			piece = piece[:len(piece)-1]
		}
		size += int64(len(piece))
		kept = append(kept, piece[:max(0, min(len(piece), r.limit+margin-len(kept)))]...)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return kept, size, err
		}
	}
}

// scanFirst learns whether lines end in a bare CR, which is otherwise only white
// space to JSON. It leaves that open if the line goes past the limit.
func (r *Reader) scanFirst() (line []byte, _ error) {
	for len(line) <= r.limit {
		b, err := r.text.ReadByte()
		switch {
		case err != nil:
			return line, err
		case b == '{' && bytes.HasSuffix(line, []byte("}\r")):
			r.end = '\r'
			return line, r.text.UnreadByte()
		case b == '\n':
			r.end = '\n'
			return line, nil
		}
		line = append(line, b)
	}
	return line, nil
}
