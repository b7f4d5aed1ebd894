package rabbitmq

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tarry/tarry/internal/config"
)

// maxCommentedNotes keeps notes from filling the size that a configuration file may have.
const maxCommentedNotes = 500

// render writes a result's YAML, and reads it back as Tarry would.
func render(r *Result) (string, error) {
	var b strings.Builder
	b.WriteString("# Converted from RabbitMQ's definitions")
	if r.Vhost != "" {
		fmt.Fprintf(&b, " of vhost %q", r.Vhost)
	}
	b.WriteString(".\n")
	for i, note := range r.Notes {
		if i == maxCommentedNotes {
			fmt.Fprintf(&b, "# and %d more, which tarry convert lists\n", len(r.Notes)-i)
			break
		}
		fmt.Fprintf(&b, "# %s\n", note)
	}
	section(&b, "exchanges", r.Definitions.Exchanges)
	section(&b, "queues", r.Definitions.Queues)
	section(&b, "bindings", r.Definitions.Bindings)

	cfg, err := config.Parse("the output", []byte(b.String()))
	if err != nil {
		return "", err
	}
	if !reflect.DeepEqual(cfg.Definitions(), r.Definitions) {
		return "", errors.New("it reads back as another topology, which is a bug in Tarry")
	}
	return b.String(), cfg.Validate()
}

// section gives each item one line, which suits grep and diff.
func section[T any](b *strings.Builder, name string, items []T) {
	if len(items) > 0 {
		fmt.Fprintf(b, "\n%s:\n", name)
	}
	for _, item := range items {
		fmt.Fprintf(b, "  - %s\n", flow(reflect.ValueOf(item)))
	}
}

// flow differs from YAML's own encoder in leaving out what is unset, and in escaping ${ in values, where
// the configuration would expand it. Keys are not expanded.
func flow(v reflect.Value) string {
	var entries []string
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.String:
		return scalar(strings.ReplaceAll(v.String(), "${", "$${"))
	case reflect.Struct:
		for field, value := range v.Fields() {
			if !value.IsZero() {
				entries = append(entries, field.Tag.Get("yaml")+": "+flow(value))
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			entries = append(entries, flow(v.Index(i)))
		}
		return "[" + strings.Join(entries, ", ") + "]"
	case reflect.Map:
		headers, _ := reflect.TypeAssert[map[string]string](v)
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			entries = append(entries, key(name)+": "+flow(reflect.ValueOf(headers[name])))
		}
	default:
		return fmt.Sprint(v.Interface())
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

var (
	plain   = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)
	keyword = regexp.MustCompile(`(?i)^(null|true|false|yes|no|on|off|y|n)$`)
)

// scalar relies on YAML's double quotes having all of Go's escapes.
func scalar(text string) string {
	if plain.MatchString(text) && !keyword.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

// key marks a long key as one, since YAML looks only 1024 characters ahead for the colon.
func key(name string) string {
	if name = scalar(name); len(name) > 1000 {
		return "? " + name
	}
	return name
}
