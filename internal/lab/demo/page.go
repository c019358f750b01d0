package demo

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"mongo-processor/internal/terminal"
)

const (
	pageWidth   = 96
	indent      = "   "
	labelWidth  = 12
	columnWidth = 27
)

// style is an ANSI graphic rendition.
type style string

const (
	plain     style = ""
	bold      style = "1"
	faint     style = "2"
	different style = "1;36"
)

// page lays the story out. Colour only adds to what the text says.
type page struct {
	out       io.Writer
	hasColour bool
	steps     int
}

func newPage(out io.Writer) *page {
	return &page{out: out, hasColour: terminal.IsTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func (p *page) styled(s style, text string) string {
	if !p.hasColour || s == plain || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

func (p *page) gap() { fmt.Fprintln(p.out) }

func (p *page) title(text string) { fmt.Fprintln(p.out, p.styled(bold, text)+"\n") }

func (p *page) say(text string) { p.hang("", "", text) }

func (p *page) fact(name, text string) {
	p.hang(indent+p.styled(faint, name)+padding(name, labelWidth), indent+padding("", labelWidth), text)
}

// hang wraps text, after first on its first line and after rest, which is as wide, on the others.
func (p *page) hang(first, rest, text string) {
	for _, line := range wrap(text, pageWidth-len(rest)) {
		fmt.Fprintln(p.out, first+line)
		first = rest
	}
}

func (p *page) step(name, text string) {
	p.steps++
	head := fmt.Sprintf("%d. %s", p.steps, name)
	p.gap()
	p.hang(p.styled(bold, head)+padding(head, len(indent)+labelWidth), indent+padding("", labelWidth), text)
}

// command prints a line to copy, and so never wraps it.
func (p *page) command(about, line string) {
	fmt.Fprintf(p.out, "%s%s\n%s%s\n", indent, p.styled(faint, "# "+about), indent, terminal.Message(line))
}

type cell struct {
	text  string
	style style
}

// row prints a label and a cell for each column, wrapping those that are too wide.
func (p *page) row(label string, cells ...cell) {
	wrapped, height := make([][]string, len(cells)), 0
	for i, c := range cells {
		wrapped[i] = wrap(c.text, columnWidth-2)
		height = max(height, len(wrapped[i]))
	}
	for n := range height {
		line := indent + label + padding(label, labelWidth)
		for i, c := range cells {
			text := ""
			if n < len(wrapped[i]) {
				text = wrapped[i][n]
			}
			line += p.styled(faint, "│ ") + p.styled(c.style, text) + padding(text, columnWidth-2)
		}
		fmt.Fprintln(p.out, strings.TrimRight(line, " "))
		label = ""
	}
}

// wideRow is a row of one cell, across all the columns.
func (p *page) wideRow(label, text string) {
	fmt.Fprintln(p.out, indent+label+padding(label, labelWidth)+p.styled(faint, "│ ")+terminal.Message(text))
}

func padding(text string, width int) string {
	return strings.Repeat(" ", max(0, width-utf8.RuneCountInString(text)))
}

func wrap(text string, width int) (lines []string) {
	for word := range strings.FieldsSeq(terminal.Message(text)) {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+word)+1 < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
