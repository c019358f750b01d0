package testenv

import (
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"mongo-processor/internal/lab/mongod/child"
)

// loggedBytes is how much of the end of its output a process adds to a failed test.
const loggedBytes = 16 << 10

// Command says how to start a process.
type Command struct {
	Path  string // by default, Binary
	Args  []string
	Env   []string // NAME=value, on top of the test's environment
	Dir   string
	Stdin io.Reader
}

// Process is a program that a test has started. When the test ends it is
// killed; its output is logged if the test failed, and a data race in it fails the test.
type Process struct {
	*child.Process
	t                    testing.TB
	stdout, stderr, both syncBuffer
}

// Start starts mongo-processor with the arguments.
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	return Command{Args: args}.Start(t)
}

// Start starts the command.
func (c Command) Start(t testing.TB) *Process {
	t.Helper()
	if c.Path == "" {
		c.Path = Binary(t)
	}
	p := &Process{t: t}
	cmd := exec.Command(c.Path, c.Args...)
	// The race detector otherwise sleeps for a second at each exit.
	cmd.Env = slices.Concat([]string{"GORACE=atexit_sleep_ms=0"}, os.Environ(), coverageEnv(), c.Env)
	cmd.Dir, cmd.Stdin = c.Dir, c.Stdin
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&p.stdout, &p.both), io.MultiWriter(&p.stderr, &p.both)
	cmd.WaitDelay = 5 * time.Second // in case a grandchild keeps the output open

	var err error
	p.Process, err = child.Start(cmd)
	must(t, "start "+c.Path, err)
	t.Cleanup(func() {
		p.Kill()
		output := p.Output()
		if at := strings.Index(output, "WARNING: DATA RACE"); at >= 0 {
			t.Errorf("process %d had a data race:\n%s", p.PID(), output[at:min(len(output), at+loggedBytes)])
		} else if t.Failed() {
			t.Logf("output of process %d %q:\n%s", p.PID(), c.Args, output[max(0, len(output)-loggedBytes):])
		}
	})
	return p
}

// Stdout is the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr is the standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Output is both streams so far.
func (p *Process) Output() string { return p.both.String() }

// Signal sends a signal without waiting for its effect.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	must(p.t, "send "+signal.String(), p.Process.Signal(signal))
}

// Wait returns the exit code, or -1 if a signal ended the process.
// It ends the test if the process outlasts the timeout.
func (p *Process) Wait(timeout time.Duration) int {
	p.t.Helper()
	select {
	case <-p.Done():
	case <-time.After(timeout):
		p.t.Fatalf("process %d still runs after %v", p.PID(), timeout)
	}
	return p.State().ExitCode()
}

// WaitForOutput waits until either stream holds the text, and ends the test if
// the process exits without printing it.
func (p *Process) WaitForOutput(timeout time.Duration, text string) {
	p.t.Helper()
	Eventually(p.t, timeout, "the output "+strconv.Quote(text), func() bool {
		p.t.Helper()
		running := p.Running()
		found := strings.Contains(p.Output(), text)
		if !found && !running {
			p.t.Fatalf("process %d ended (%v) without printing %q", p.PID(), p.State(), text)
		}
		return found
	})
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
