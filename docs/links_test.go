// Package docs_test checks the manual. The directory holds no other Go code.
package docs_test

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^```.*?^```")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// find returns what a pattern captures in a page, outside its fenced code.
func find(t *testing.T, page string, pattern *regexp.Regexp) []string {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, match := range pattern.FindAllSubmatch(fencedBlock.ReplaceAll(text, nil), -1) {
		found = append(found, string(match[1]))
	}
	return found
}

// anchor spells a heading as GitHub does.
func anchor(title string) string {
	return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
}

func TestEveryRelativeLinkAndAnchorResolves(t *testing.T) {
	pages, err := filepath.Glob("*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	for _, page := range append(pages, filepath.Join("..", "README.md")) {
		for _, written := range find(t, page, link) {
			target, err := url.Parse(written)
			if err != nil {
				t.Errorf("%s: %v", page, err)
				continue
			}
			if target.IsAbs() {
				continue
			}
			file := page
			if target.Path != "" {
				file = filepath.Join(filepath.Dir(page), target.Path)
			}
			isTarget := func(title string) bool { return anchor(title) == target.Fragment }
			if _, err := os.Stat(file); err != nil {
				t.Errorf("%s links to %s: %v", page, written, err)
			} else if target.Fragment != "" && !slices.ContainsFunc(find(t, file, heading), isTarget) {
				t.Errorf("%s links to %s: no such heading", page, written)
			}
		}
	}
}
