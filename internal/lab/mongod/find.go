package mongod

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// ErrNotFound means that $MONGOD is not set and the PATH has no mongod.
var ErrNotFound = errors.New("no mongod in $MONGOD or on the PATH")

// Find returns the path of mongod: $MONGOD, else the one on the PATH.
// A $MONGOD that cannot be run is a mistake to report, so it is not ErrNotFound.
func Find() (string, error) {
	if name := os.Getenv("MONGOD"); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("$MONGOD does not name a program: %w", err)
		}
		return path, nil
	}
	path, err := exec.LookPath("mongod")
	if err != nil {
		return "", ErrNotFound
	}
	return path, nil
}

// ErrNoMongos means that there is no mongos beside mongod or on the PATH.
var ErrNoMongos = errors.New("no mongos beside mongod or on the PATH")

// findMongos prefers the one beside mongod, since their versions must match.
func findMongos(mongod string) (string, error) {
	for _, name := range []string{filepath.Join(filepath.Dir(mongod), "mongos"), "mongos"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", ErrNoMongos
}
