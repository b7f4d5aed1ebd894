//go:build e2e

package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

// caseTable is clients/cases.yaml, whose fields clients/README.md explains.
type caseTable struct {
	Tarry string
	Cases map[string][]caseStep
}

type caseStep struct {
	Send, Cancel, Reschedule, Fire, Produce *caseCall
	Inbox                                   string
	Uncommitted                             time.Duration

	Refused bool
	Writes  map[string]string
	Reply   headerPatterns
	Handled []string
	Answers map[string]headerPatterns
	Arrives []caseArrival
}

// headerPatterns say what the last header of each name must be: "*" stands for any text, and nil for no such header.
type headerPatterns map[string]*caseText

type caseArrival struct {
	In    string
	After time.Duration
	Has   headerPatterns
}

// caseCall is a command as the table spells it.
type caseCall struct {
	driverOptions `yaml:",inline"`

	As, Topic  string
	Key, Value yaml.Node
	Headers    []map[string]*caseText
	Do         []driverAction
}

func readCases(t *testing.T, deployment string) (table caseTable) {
	t.Helper()
	text, err := os.ReadFile("../clients/cases.yaml")
	must(t, err)
	decoder := yaml.NewDecoder(strings.NewReader(strings.ReplaceAll(string(text), "NAME", deployment)))
	decoder.KnownFields(true)
	must(t, decoder.Decode(&table))
	return table
}

// call gives nil for a step that writes nothing.
func (s caseStep) call() (verb string, call *caseCall) {
	for verb, call := range map[string]*caseCall{"send": s.Send, "cancel": s.Cancel, "reschedule": s.Reschedule, "fire": s.Fire, "produce": s.Produce} {
		if call != nil {
			return verb, call
		}
	}
	return "", nil
}

// command gives a message the header "case", by which it is known wherever it turns up.
func (c *caseCall) command(t *testing.T, verb, caseName string) driverCommand {
	t.Helper()
	command := driverCommand{Verb: verb, driverOptions: c.driverOptions}
	if verb != "send" && verb != "produce" {
		return command
	}
	bytesOf := func(node yaml.Node, fallback caseText) []byte {
		text := &fallback
		if !node.IsZero() {
			must(t, node.Decode(&text))
		}
		return text.bytes()
	}
	command.Key, command.Value = bytesOf(c.Key, caseText(caseName)), bytesOf(c.Value, caseText(cmp.Or(c.As, "value")))
	command.Headers = []driverHeader{{"case", []byte(caseName + "/" + c.As)}}
	for _, pair := range c.Headers {
		for name, value := range pair {
			command.Headers = append(command.Headers, driverHeader{name, value.bytes()})
		}
	}
	if c.Do != nil {
		actions, err := json.Marshal(c.Do)
		must(t, err)
		command.Headers = append(command.Headers, driverHeader{"do", actions})
	}
	return command
}

// caseText may hold <hex ff00>, <3 times é> and <100 random bytes>.
type caseText string

var shorthand = regexp.MustCompile(`<(?:hex ((?:[0-9a-f]{2})+)|(\d+) times ([^>]+)|(\d+) random bytes)>`)

func (c *caseText) UnmarshalYAML(node *yaml.Node) error {
	*c = caseText(shorthand.ReplaceAllStringFunc(node.Value, func(match string) string {
		parts := shorthand.FindStringSubmatch(match)
		n, _ := strconv.Atoi(parts[2] + parts[4]) // 0 for hex
		if parts[3] != "" {
			return strings.Repeat(parts[3], n)
		}
		spelt, _ := hex.DecodeString(parts[1]) // the pattern has checked it
		random := make([]byte, n)
		_, _ = rand.Read(random)
		return string(spelt) + string(random)
	}))
	return nil
}

func (c *caseText) bytes() []byte {
	if c == nil {
		return nil
	}
	return []byte(*c)
}

// micros is a duration in the table, and a number of microseconds for a driver.
type micros int64

func (m *micros) UnmarshalYAML(node *yaml.Node) error {
	d, err := time.ParseDuration(node.Value)
	*m = micros(d.Microseconds())
	return err
}

func (m micros) duration() time.Duration { return time.Duration(m) * time.Microsecond }
