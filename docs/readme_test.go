package docs

import (
	"strings"
	"testing"
)

// The README's Python and shell commands are run as they stand, by clients/python and cmd/tarry.
func TestTheReadmeShowsLinesOfTestedCode(t *testing.T) {
	for language, file := range map[string]string{
		"java": "clients/java/tests/src/main/java/shop/Checkout.java",
		"go":   "tarrytest/readme_test.go",
	} {
		_, rest, found := strings.Cut(read(t, "README.md"), "```"+language+"\n")
		if !found {
			t.Errorf("the README shows no %s", language)
		}
		block, _, _ := strings.Cut(rest, "```")
		code := read(t, file)
		for line := range strings.Lines(block) {
			if !strings.Contains(code, strings.TrimSpace(line)) {
				t.Errorf("%s lacks the README's line %q", file, line)
			}
		}
	}
}
