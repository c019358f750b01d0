package terminal

import (
	"fmt"
	"io"
	"strings"

	"github.com/mattn/go-runewidth"
)

const columnGap = 2

// Table collects rows and prints them in left-aligned columns. Unlike
// text/tabwriter, it gives wide letters, as in Japanese keys, their two columns.
type Table struct {
	rows   [][]string
	widths []int
}

// NewTable starts a table. With no headings, it has no heading row.
func NewTable(headings ...string) *Table {
	t := &Table{}
	if len(headings) > 0 {
		t.Row(headings...)
	}
	return t
}

// Row adds a row. It passes every cell through Text.
func (t *Table) Row(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Text(cell)
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], runewidth.StringWidth(row[i]))
	}
	t.rows = append(t.rows, row)
}

// Print writes the table to w.
func (t *Table) Print(w io.Writer) error {
	var out strings.Builder
	for _, row := range t.rows {
		line := ""
		for i, cell := range row {
			line += runewidth.FillRight(cell, t.widths[i]+columnGap)
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	if _, err := io.WriteString(w, out.String()); err != nil {
		return fmt.Errorf("print table: %w", err)
	}
	return nil
}
