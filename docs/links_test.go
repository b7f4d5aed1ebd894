// Package docs has no code. Its tests keep the manual's links alive.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	repo = os.DirFS("..")

	codeBlock = regexp.MustCompile("(?s)```.*?```")
	heading   = regexp.MustCompile(`(?m)^#+ (.+)$`)
	link      = regexp.MustCompile(`\]\(([^):]+)\)`) // one with a colon is absolute
	mention   = regexp.MustCompile(`\bdocs/[a-z-]+\.md(#[\w-]+)?`)
	// GitHub leaves these out of a heading's anchor.
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(repo, name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func prose(t *testing.T, page string) string {
	t.Helper()
	return codeBlock.ReplaceAllString(read(t, page), "")
}

// checkTarget takes a path from the repository's root, with or without an anchor.
func checkTarget(t *testing.T, from, target string) {
	t.Helper()
	name, anchor, _ := strings.Cut(target, "#")
	if _, err := fs.Stat(repo, name); err != nil {
		t.Errorf("%s points to %s, which does not exist", from, name)
		return
	}
	hasAnchor := func(h []string) bool {
		return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
	}
	if anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(prose(t, name), -1), hasAnchor) {
		t.Errorf("%s points to %s, which is no heading of that page", from, target)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, err := fs.Glob(repo, "docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found no pages: %v", err)
	}
	readme := read(t, "README.md")
	for _, page := range pages {
		if !strings.Contains(readme, "("+page+")") {
			t.Errorf("the README does not list %s", page)
		}
	}
	for _, page := range append(pages, "README.md", "CHANGELOG.md", "examples/README.md") {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			if target := match[1]; target[0] == '#' {
				checkTarget(t, page, page+target)
			} else {
				checkTarget(t, page, path.Join(path.Dir(page), target))
			}
		}
	}
}

func TestCodeAndConfigsNamePagesThatExist(t *testing.T) {
	err := fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".venv", "node_modules"}, entry.Name()):
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains([]string{".go", ".yaml", ".json"}, path.Ext(name)):
			for _, target := range mention.FindAllString(read(t, name), -1) {
				checkTarget(t, name, target)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
