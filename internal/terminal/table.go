package terminal

import (
	"fmt"
	"io"
	"strings"
)

const columnGap = 2

// Table collects rows and prints them in left-aligned columns.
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
		t.widths[i] = max(t.widths[i], columns(row[i]))
	}
	t.rows = append(t.rows, row)
}

// Print writes the table to w.
func (t *Table) Print(w io.Writer) error {
	var out strings.Builder
	for _, row := range t.rows {
		padding := 0 // held back until a cell follows, so that no line ends in it
		for i, cell := range row {
			if cell != "" {
				out.WriteString(strings.Repeat(" ", padding))
				out.WriteString(cell)
				padding = 0
			}
			padding += t.widths[i] - columns(cell) + columnGap
		}
		out.WriteByte('\n')
	}
	if _, err := io.WriteString(w, out.String()); err != nil {
		return fmt.Errorf("print table: %w", err)
	}
	return nil
}
