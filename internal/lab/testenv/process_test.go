package testenv

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func testProgram(t *testing.T) string {
	t.Helper()
	path, err := os.Executable()
	must(t, "find the test program", err)
	return path
}

func TestAProcessGivesItsStreamsAndExitCode(t *testing.T) {
	p := Command{
		Path:  "sh",
		Args:  []string{"-c", `cat; echo "$WORD" >&2; exit 3`},
		Env:   []string{"WORD=err"},
		Stdin: strings.NewReader("out"),
	}.Start(t)
	if code := p.Wait(time.Minute); code != 3 || p.Stdout() != "out" || p.Stderr() != "err\n" {
		t.Errorf("got code %d, stdout %q, stderr %q", code, p.Stdout(), p.Stderr())
	}
}

func TestASignalEndsAProcess(t *testing.T) {
	p := Command{Path: "sh", Args: []string{"-c", "echo ready; exec sleep 600"}}.Start(t)
	p.WaitForOutput(time.Minute, "ready")
	p.Signal(syscall.SIGTERM)
	if code := p.Wait(time.Minute); code != -1 {
		t.Errorf("exit code %d, want -1", code)
	}
}

func TestAFrozenProcessEndsWithItsTest(t *testing.T) {
	var p *Process
	t.Run("owner", func(t *testing.T) {
		p = Command{Path: "sleep", Args: []string{"600"}}.Start(t)
		p.Signal(syscall.SIGSTOP)
	})
	if p.Running() {
		t.Error("the process outlived its test")
	}
}
