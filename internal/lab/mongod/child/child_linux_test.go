package child

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func start(t *testing.T, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p
}

func TestAChildLeadsItsOwnProcessGroup(t *testing.T) {
	p := start(t, exec.Command("sleep", "120"))
	if group, err := syscall.Getpgid(p.PID()); err != nil || group != p.PID() {
		t.Errorf("group is %d (%v), want %d", group, err, p.PID())
	}
}

// The test runs itself as the parent. The pipe ends only when the parent and its child are both gone.
func TestAChildDiesWithItsParent(t *testing.T) {
	if os.Getenv("BE_THE_PARENT") != "" {
		cmd := exec.Command("sleep", "120")
		cmd.Stdout = os.Stdout
		p := start(t, cmd)
		fmt.Println("started")
		<-p.Done()
		return
	}

	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reader.Close() }()
	if err := reader.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stdout = append(os.Environ(), "BE_THE_PARENT=1"), writer
	parent := start(t, cmd)
	_ = writer.Close()
	if line, err := bufio.NewReader(reader).ReadString('\n'); line != "started\n" {
		t.Fatalf("the parent said %q (%v)", line, err)
	}

	parent.Kill()
	if _, err := io.ReadAll(reader); err != nil {
		t.Errorf("the child outlived its parent: %v", err)
	}
}
