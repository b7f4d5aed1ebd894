package rabbitmq

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxExportBytes = 256 << 20

// An export has no field for users or permissions, so their secrets cannot reach the output.
type export struct {
	Vhosts     []struct{ Name string }
	Exchanges  []exchange
	Queues     []queue
	Bindings   []binding
	Policies   []policy
	Parameters []parameter
}

// scoped is empty in an export of a single vhost.
type scoped struct{ Vhost string }

func (s scoped) vhost() string { return s.Vhost }

type resource struct {
	scoped
	Name       string
	Type       string
	AutoDelete bool `json:"auto_delete"`
	Arguments  table
}

type exchange struct {
	resource
	Internal bool
}

type queue struct{ resource }

type binding struct {
	scoped
	Source          string
	Destination     string
	DestinationType string `json:"destination_type"`
	RoutingKey      string `json:"routing_key"`
	Arguments       table
}

// A parameter's value may hold passwords, as a shovel's does. Only an operator policy's is read.
type parameter struct {
	scoped
	Component string
	Name      string
	Value     json.RawMessage
}

// A table is AMQP's. Its numbers stay as they were written, since a float would round large ones.
type table map[string]any

// UnmarshalJSON also takes a list of pairs, which is how Erlang writes some tables and any empty one.
func (t *table) UnmarshalJSON(data []byte) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	if !bytes.HasPrefix(data, []byte("[")) {
		return dec.Decode((*map[string]any)(t))
	}
	var pairs [][2]any
	if err := dec.Decode(&pairs); err != nil {
		return err
	}
	*t = table{}
	for _, pair := range pairs {
		(*t)[fmt.Sprint(pair[0])] = pair[1]
	}
	return nil
}

func (t table) names() []string { return slices.Sorted(maps.Keys(t)) }

const howToExport = `make one with "rabbitmqctl export_definitions FILE"`

func readExport(r io.Reader) (*export, error) {
	// PowerShell's > writes UTF-16 or a byte order mark.
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxExportBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxExportBytes {
		return nil, fmt.Errorf("larger than %d MiB; export one vhost at a time", maxExportBytes>>20)
	}
	if valid := bytes.ToValidUTF8(data, nil); len(valid) != len(data) {
		return nil, errors.New("not UTF-8, so names would be misread; save it as UTF-8")
	}
	var (
		e        export
		syntax   *json.SyntaxError
		mistyped *json.UnmarshalTypeError
	)
	switch err := json.Unmarshal(data, &e); {
	case errors.As(err, &syntax):
		line := bytes.Count(data[:syntax.Offset], []byte("\n")) + 1
		return nil, fmt.Errorf("line %d: not JSON (%w); a definitions export is, so %s", line, err, howToExport)
	case errors.As(err, &mistyped):
		return nil, fmt.Errorf("not a definitions export: %s is a JSON %s; %s", cmp.Or(mistyped.Field, "it"), mistyped.Value, howToExport)
	case err != nil:
		return nil, err
	case e.Exchanges == nil && e.Queues == nil && e.Bindings == nil:
		return nil, errors.New("not a definitions export: it lists no exchanges, queues or bindings; " + howToExport)
	}
	return &e, nil
}

// usedVhosts lists the vhosts that have any topology.
func (e *export) usedVhosts() []string {
	used := map[string]bool{}
	for _, x := range e.Exchanges {
		used[x.Vhost] = true
	}
	for _, q := range e.Queues {
		used[q.Vhost] = true
	}
	for _, b := range e.Bindings {
		used[b.Vhost] = true
	}
	delete(used, "")
	return slices.Sorted(maps.Keys(used))
}

// narrow leaves one vhost, and returns its name. Merging several would join queues that share a name.
func (e *export) narrow(vhost string) (string, error) {
	used := e.usedVhosts()
	listed := slices.ContainsFunc(e.Vhosts, func(v struct{ Name string }) bool { return v.Name == vhost })
	switch {
	case len(used) == 0:
		return vhost, nil
	case vhost == "" && len(used) > 1:
		return "", fmt.Errorf("it has the vhosts %q; convert one at a time with --vhost", used)
	case vhost == "":
		vhost = used[0]
	case !listed && !slices.Contains(used, vhost):
		return "", fmt.Errorf("there is no vhost %q; it has %q", vhost, used)
	}
	e.Exchanges, e.Queues, e.Bindings = within(vhost, e.Exchanges), within(vhost, e.Queues), within(vhost, e.Bindings)
	e.Policies, e.Parameters = within(vhost, e.Policies), within(vhost, e.Parameters)
	return vhost, nil
}

func within[T interface{ vhost() string }](vhost string, items []T) []T {
	return slices.DeleteFunc(items, func(item T) bool { return item.vhost() != "" && item.vhost() != vhost })
}
