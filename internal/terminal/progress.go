package terminal

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

const (
	redrawInterval = 100 * time.Millisecond
	eraseLine      = "\r\x1b[K"
	defaultColumns = 80
)

// Progress is one line that overwrites itself on a terminal, and prints nothing
// anywhere else. It is safe for concurrent use.
type Progress struct {
	w io.Writer // nil when there is no terminal

	mu      sync.Mutex
	drawnAt time.Time
	visible bool
}

// NewProgress returns a progress line on w.
func NewProgress(w io.Writer) *Progress {
	if !IsTerminal(w) || os.Getenv("TERM") == "dumb" {
		return &Progress{}
	}
	return &Progress{w: w}
}

// Update shows the formatted line, through Text, unless one was drawn in the
// last tenth of a second.
func (p *Progress) Update(format string, args ...any) {
	if p.w == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.drawnAt) < redrawInterval {
		return
	}
	p.drawnAt, p.visible = time.Now(), true
	// A line that wrapped could not be erased.
	p.draw(runewidth.Truncate(Text(fmt.Sprintf(format, args...)), p.columns()-1, ""))
}

// Clear erases the line. Call it before other output, and at the end.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.visible {
		p.visible = false
		p.draw("")
	}
}

func (p *Progress) draw(line string) {
	_, _ = io.WriteString(p.w, eraseLine+line) // progress is not worth failing the work for
}

func (p *Progress) columns() int {
	if file, ok := p.w.(*os.File); ok {
		if n, _, err := term.GetSize(int(file.Fd())); err == nil && n > 0 {
			return n
		}
	}
	return defaultColumns
}
