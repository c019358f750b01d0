package conformance

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

var extensions = []string{".json", ".yaml", ".yml"}

// Load reads one case's file, or every case in a folder and below it.
func Load(name string) ([]*Case, error) { return parser(Parse).load(name) }

// parser is Parse or parseDraft.
type parser func(data []byte) (*Case, error)

func (parse parser) load(name string) ([]*Case, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, unreadable(name, err)
	}
	if info.IsDir() {
		return parse.folder(os.DirFS(name), name)
	}
	data, err := os.ReadFile(name)
	c, err := parse.file(name, data, err)
	if err != nil {
		return nil, err
	}
	return []*Case{c}, nil
}

// LoadFS reads every JSON and YAML file that is not hidden, in name order. Its
// error names each file that is at fault.
func LoadFS(files fs.FS) ([]*Case, error) { return parser(Parse).folder(files, "") }

func (parse parser) folder(files fs.FS, root string) ([]*Case, error) {
	var cases []*Case
	var faults []error
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		shown := filepath.Join(root, filepath.FromSlash(name))
		switch {
		case err != nil:
			return unreadable(shown, err)
		case name != "." && strings.HasPrefix(entry.Name(), "."):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir() && slices.Contains(extensions, strings.ToLower(path.Ext(name))):
			data, err := fs.ReadFile(files, name)
			c, err := parse.file(shown, data, err)
			cases, faults = append(cases, c), append(faults, err)
		}
		return nil
	})
	if err := errors.Join(append(faults, err)...); err != nil {
		return nil, err
	}
	if len(cases) == 0 {
		return nil, fmt.Errorf("%s: no cases: no file in it ends in %s", filepath.Clean(root), strings.Join(extensions, ", "))
	}
	return cases, nil
}

func (parse parser) file(name string, data []byte, readErr error) (*Case, error) {
	if readErr != nil {
		return nil, unreadable(name, readErr)
	}
	c, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	c.File = name
	return c, nil
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: cannot be read: %w", name, err)
}
