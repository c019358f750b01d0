package demo

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"mongo-processor/internal/terminal"
)

const (
	pageWidth   = 96
	indent      = "   "
	labelWidth  = 12
	quotedLines = 30
)

// style is an ANSI graphic rendition.
type style string

const (
	bold  style = "1"
	faint style = "2"
	typed style = "1;36"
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
	if !p.hasColour || text == "" {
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

func (p *page) prompt(line string) { fmt.Fprintln(p.out, indent+p.styled(typed, "$ "+line)) }

// command prints a line to copy, and so never wraps it.
func (p *page) command(about, line string) {
	fmt.Fprintf(p.out, "%s%s\n%s%s\n", indent, p.styled(faint, "# "+about), indent, terminal.Message(line))
}

// quote prints what a command said, without the middle of a long list.
func (p *page) quote(output string) {
	lines := strings.Split(strings.TrimRight(output, "\n"), "\n")
	if len(lines) > quotedLines {
		lines = slices.Concat(lines[:quotedLines/4], []string{"…"}, lines[len(lines)-quotedLines/4:])
	}
	for _, line := range lines {
		fmt.Fprintln(p.out, indent+p.styled(faint, "│ ")+line)
	}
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
