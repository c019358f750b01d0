package testenv

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

// packageDir is read before any test can change folder, since the build must run inside the module.
var packageDir, _ = os.Getwd()

var buildBinary = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "mongo-processor-binary-")
	if err != nil {
		return "", err
	}
	atExit(func() error { return os.RemoveAll(dir) })

	path := filepath.Join(dir, "mongo-processor")
	args := []string{"build", fmt.Sprintf("-race=%t", raceEnabled()), "-buildvcs=false", "-o", path}
	if mode := testing.CoverMode(); mode != "" {
		args = append(args, "-covermode", mode)
	}
	cmd := exec.Command("go", append(args, "mongo-processor/cmd/mongo-processor")...)
	cmd.Dir = packageDir
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
})

// Binary returns the path of mongo-processor, built once for the package's
// tests, with the race detector and coverage if they have those.
func Binary(t testing.TB) string {
	t.Helper()
	requireMain(t)
	path, err := buildBinary()
	must(t, "build mongo-processor", err)
	return path
}

// coverageEnv makes the binary leave its counts where the tests leave theirs.
func coverageEnv() []string {
	if testing.CoverMode() == "" {
		return nil
	}
	return []string{"GOCOVERDIR=" + flag.Lookup("test.gocoverdir").Value.String()}
}

func raceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
