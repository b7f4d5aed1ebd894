package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 4 * MiB

// Load reads a configuration file. See Parse.
func Load(path string) (*Config, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, int64(maxFileSize)+1))
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	return Parse(path, data)
}

// Parse reads YAML over the defaults. The error has a line for each problem,
// starting with name and the line number.
//
// It lets pass whatever a flag or a TARRY_* variable could still put right, so
// call Validate once those are applied.
func Parse(name string, data []byte) (*Config, error) {
	if Bytes(len(data)) > maxFileSize {
		return nil, fmt.Errorf("%s: larger than %s; is this the configuration file?", name, maxFileSize)
	}
	root, err := document(name, data)
	if err != nil {
		return nil, err
	}
	c := Default()
	d := newDecoder(name)
	if root != nil {
		d.decode(root, reflect.ValueOf(c).Elem(), place{}, "")
	}
	if err := d.err(); err != nil {
		return nil, err
	}
	c.origin = origin{file: name, spots: d.spots}
	v := newValidator(c)
	v.fileSettings()
	if err := v.err(); err != nil {
		return nil, err
	}
	return c, nil
}

// document returns the root of the file's one document, or nil if it has none.
func document(name string, data []byte) (*yaml.Node, error) {
	// The library reads UTF-16 itself, but syntaxError searches the text.
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, fmt.Errorf("%s: not UTF-8 text; save it as UTF-8", name)
	}
	var root *yaml.Node
	for dec := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := dec.Decode(&doc); {
		case errors.Is(err, io.EOF):
			found := problems{file: name}
			if root != nil {
				found.findInvisible(root, strings.Split(string(data), "\n"))
			}
			return root, found.err()
		case err != nil:
			return nil, syntaxError(name, data, err)
		case len(doc.Content) == 0 || isNull(doc.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("%s:%d: a second YAML document; remove the --- and merge the two", name, doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

var (
	yamlError      = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownAnchor  = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	bareDescriptor = regexp.MustCompile(`cron: +@`)
	variableInFlow = regexp.MustCompile(`[\[{][^"'\n]*\$\{`)
)

func syntaxError(name string, data []byte, err error) error {
	m := yamlError.FindStringSubmatch(err.Error())
	line, text := m[1], m[2]
	switch anchor := unknownAnchor.FindStringSubmatch(text); {
	case anchor != nil:
		// The library gives no line, and quotes what may be a password.
		before, _, _ := bytes.Cut(data, []byte("*"+anchor[1]))
		line = fmt.Sprint(bytes.Count(before, []byte("\n")) + 1)
		text = "a value that starts with * refers to an anchor, and there is none of that name; put it in quotes"
	case strings.Contains(text, "expected ','") && variableInFlow.Match(data):
		text += `; inside [] or {}, put "${VAR}" in quotes`
	case strings.Contains(text, "unknown escape") || strings.Contains(text, "expected hex"):
		text += "; put a value with backslashes in single quotes"
	case strings.Contains(text, "alphabetic or numeric"):
		text += "; put a value that starts with * or & in quotes"
	case strings.Contains(text, "cannot start any token") && bareDescriptor.Match(data):
		text += "; put a value that starts with @ in quotes"
	case strings.Contains(text, "cannot start any token") && bytes.Contains(data, []byte("```")):
		text += "; remove the lines that start with ```"
	default:
		number, _ := strconv.Atoi(line)
		text += invisibleNear(number, strings.Split(string(data), "\n"))
	}
	return fmt.Errorf("%s: not valid YAML: %s", join(":", name, line), text)
}

// variable matches ${NAME}, ${NAME:-default} and the escape $${. A name cannot
// start with a digit, which leaves ${1} to patterns.
var variable = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*)(:-[^}]*)?\}`)

// expandEnv works on a parsed value, so that no character in a variable can
// change the file's structure. It also returns the names that are not set.
func expandEnv(s string) (expanded string, unset []string) {
	expanded = variable.ReplaceAllStringFunc(s, func(ref string) string {
		m := variable.FindStringSubmatch(ref)
		if m[1] == "" {
			return "${"
		}
		value, set := os.LookupEnv(m[1])
		if fallback, ok := strings.CutPrefix(m[2], ":-"); ok && value == "" {
			return fallback
		}
		if !set {
			unset = append(unset, m[1])
		}
		return value
	})
	return expanded, unset
}
