package terminal

import (
	"math"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestTextEscapesWhatATerminalWouldObeyOrHide(t *testing.T) {
	for in, want := range map[string]string{
		`photos/été "写真" 🙂`:     `photos/été "写真" 🙂`,
		"می\u200cروم\ufffd":     "می\u200cروم\ufffd",
		"a\x00b\x1b[2J\x7f":     `a\x00b\x1b[2J\x7f`,
		"a\r\n\tb":              `a\r\n\tb`,
		`a\nb`:                  `a\\nb`,
		"\u009b\x9b\xff":        `\u009b\x9b\xff`,
		"\u202egpj\u2066\u2028": `\u202egpj\u2066\u2028`,
		"\ufeff\U000e0041":      `\ufeff\U000e0041`,
	} {
		if got := Text(in); got != want {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestTextIsSafeAndCanBeReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := rapid.String().Draw(t, "text") + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
		out := Text(in)
		if !utf8.ValidString(out) || strings.ContainsFunc(out, Hidden) {
			t.Fatalf("%q is not safe", out)
		}
		back, err := strconv.Unquote(`"` + strings.ReplaceAll(out, `"`, `\"`) + `"`)
		if err != nil || back != in {
			t.Fatalf("%q reads back as %q, %v", out, back, err)
		}
	})
}

func TestNumbersAreGroupedAndNounsAgree(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Count(999), "999"},
		{Count(-999), "-999"},
		{Count(1000), "1,000"},
		{Count(int64(math.MinInt64)), "-9,223,372,036,854,775,808"},
		{Plural(0, "entry", "entries"), "0 entries"},
		{Plural(1, "entry", "entries"), "1 entry"},
		{Plural(123456, "entry", "entries"), "123,456 entries"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestTableAlignsWideAndEscapedCells(t *testing.T) {
	table := NewTable("KEY", "N", "CAUSE")
	table.Row("写真", "1", "")
	table.Row("e\u0301\tb", "", "bad\n")
	var out strings.Builder
	if err := table.Print(&out); err != nil {
		t.Fatal(err)
	}
	want := "KEY   N  CAUSE\n写真  1\ne\u0301\\tb     bad\\n\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestProgressIsSilentWithoutATerminal(t *testing.T) {
	var out strings.Builder
	progress := NewProgress(&out)
	progress.Update("working")
	progress.Clear()
	if out.Len() > 0 {
		t.Errorf("printed %q", &out)
	}
}

func TestProgressOverwritesOneShortLineAtABoundedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		progress := &Progress{w: &out}
		progress.Update("at %s", "a\nb")
		progress.Update("too soon")
		time.Sleep(redrawInterval)
		progress.Update("%s", strings.Repeat("写", 100))
		progress.Clear()
		progress.Clear()
		want := eraseLine + `at a\nb` + eraseLine + strings.Repeat("写", 39) + eraseLine
		if out.String() != want {
			t.Errorf("got %q, want %q", &out, want)
		}
	})
}
