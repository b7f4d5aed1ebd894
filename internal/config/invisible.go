package config

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Text that is copied from a web page or a chat brings characters that look like a space, or like nothing.
// YAML takes them for letters, so they break the file or, worse, become part of a key or a password.

var invisibleNames = map[rune]string{
	'\u00a0': "a no-break space", '\u2007': "a no-break space", '\u202f': "a narrow no-break space", '\u3000': "a full-width space",
	'\u200b': "a zero-width space", '\ufeff': "a byte order mark", '\u00ad': "a soft hyphen",
}

func isInvisible(r rune) bool {
	return !strings.ContainsRune(" \t\r\n", r) && unicode.In(r, unicode.Z, unicode.Cf, unicode.Cc)
}

// firstInvisible passes over those that follow a character outside ASCII in mid-text, as in emoji, Persian or Japanese.
func firstInvisible(text string) (r rune, found bool) {
	var before rune
	for i, r := range text {
		if isInvisible(r) && (before < utf8.RuneSelf || i+utf8.RuneLen(r) == len(text)) {
			return r, true
		}
		before = r
	}
	return 0, false
}

func describeInvisible(r rune) string {
	fix := "delete it"
	if unicode.Is(unicode.Zs, r) {
		fix = "type a plain space instead"
	}
	return fmt.Sprintf("%s (%U); %s", cmp.Or(invisibleNames[r], "an invisible character"), r, fix)
}

// findInvisible reports those in keys and values that have no quotes. It never quotes the text, which may be a secret.
func (ps *problems) findInvisible(n *yaml.Node, lines []string) {
	if r, found := firstInvisible(n.Value); found && n.Kind == yaml.ScalarNode && n.Style == 0 {
		line := n.Line
		for line < len(lines) && !strings.ContainsRune(lines[line-1], r) { // a value can run over several
			line++
		}
		ps.add(line, place{}, "this line has %s, or put the value in quotes if it belongs there", describeInvisible(r))
	}
	for _, child := range n.Content {
		ps.findInvisible(child, lines)
	}
}

var (
	tabIndent = regexp.MustCompile(`^[ -]*\t`)
	comment   = regexp.MustCompile(`(^|\s)#.*`)
)

// invisibleNear describes the tab or invisible character that is nearest to a syntax error, if there is one.
// The library often reports the line before or after the cause.
func invisibleNear(errorLine int, lines []string) (cause string) {
	nearest := len(lines) + errorLine
	for i, line := range lines {
		distance := max(i+1-errorLine, errorLine-i-1)
		if distance > nearest {
			break
		}
		if r, found := firstInvisible(comment.ReplaceAllString(line, "")); found {
			nearest, cause = distance, fmt.Sprintf("; line %d has %s", i+1, describeInvisible(r))
		} else if tabIndent.MatchString(line) {
			nearest, cause = distance, fmt.Sprintf("; indent with spaces: line %d has a tab", i+1)
		}
	}
	return cause
}
