// Package tarry runs deployments of Tarry as a user would: from a config file and a command line.
package tarry

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/kafka"
	"github.com/tarry/tarry/e2e/internal/proc"
)

// Build is the Tarry under test. Instances run the image if there is one, and else the binary.
type Build struct {
	Image  string
	Binary string
}

// InboxPartitions is fewer than Tarry's default, since many deployments share one small broker.
const InboxPartitions = 3

const configFile = "tarry.yaml"

// Tests would spend most of their time waiting for the default timeouts.
var baseConfig = fmt.Sprintf(`
name: NAME
kafka: {session_timeout: 6s, discovery_interval: 1s}
inbox: {partitions: %d}
`, InboxPartitions)

// Deployment is a name, a configuration and the instances that share them.
type Deployment struct {
	Name    string
	Cluster *kafka.Cluster
	// Brokers is what instances are told to connect to; at first, the cluster's plaintext addresses.
	Brokers []string

	t         testing.TB
	build     Build
	config    map[string]any
	dir       string
	files     map[string][]byte // by path, which is the same in a container
	instances []*Instance
}

// New returns a deployment with a name of its own and no instances. When the
// test ends, its instances and topics are removed.
func New(t testing.TB, build Build, cluster *kafka.Cluster) *Deployment {
	d := &Deployment{
		Name:    "e2e-" + strings.ToLower(rand.Text()[:8]),
		Cluster: cluster,
		Brokers: cluster.Brokers,
		t:       t,
		build:   build,
		config:  map[string]any{},
		dir:     t.TempDir(),
		files:   map[string][]byte{},
	}
	d.Configure(baseConfig)
	t.Cleanup(d.remove)
	return d
}

// Configure lays YAML over the configuration of instances yet to be launched.
// NAME stands for the deployment's name.
func (d *Deployment) Configure(text string) {
	d.t.Helper()
	var layer map[string]any
	d.must(yaml.Unmarshal([]byte(strings.ReplaceAll(text, "NAME", d.Name)), &layer))
	merge(d.config, layer)
}

func merge(base, layer map[string]any) {
	for key, value := range layer {
		below, _ := base[key].(map[string]any)
		if above, ok := value.(map[string]any); ok && below != nil {
			merge(below, above)
		} else {
			base[key] = value
		}
	}
}

// File makes a file for instances yet to be launched, and returns its path.
func (d *Deployment) File(name string, content []byte) string {
	d.t.Helper()
	path := filepath.Join(d.dir, name)
	d.must(proc.WriteFile(path, content))
	d.files[path] = content
	return path
}

// ConfigFile writes the present configuration, and returns its path.
func (d *Deployment) ConfigFile() string {
	d.t.Helper()
	config, err := yaml.Marshal(d.config)
	d.must(err)
	return d.File(configFile, config)
}

// Inbox is the inbox's topic.
func (d *Deployment) Inbox() string { return d.Name + ".inbox" }

// DLQ is the topic of the deployment's dead letters.
func (d *Deployment) DLQ() string { return d.Name + ".dlq" }

// Journal is the journal topic of a source.
func (d *Deployment) Journal(source string) string { return d.Name + ".journal." + source }

// IDs is the topic through which a source's shards tell each other about ids.
func (d *Deployment) IDs(source string) string { return d.Name + ".ids." + source }

// Topic names an application's topic, NAME-suffix, without creating it.
func (d *Deployment) Topic(suffix string) string { return d.Name + "-" + suffix }

// CreateTopic creates the topic NAME-suffix and returns its name. Each setting is "key=value".
func (d *Deployment) CreateTopic(suffix string, partitions int, settings ...string) string {
	d.t.Helper()
	d.Cluster.CreateTopic(d.t, d.Topic(suffix), partitions, settings...)
	return d.Topic(suffix)
}

// Start launches an instance and waits until it is ready.
func (d *Deployment) Start() *Instance {
	d.t.Helper()
	in := d.Launch()
	in.AwaitReady()
	return in
}

// Launch starts an instance with an empty disk, and does not wait for it.
func (d *Deployment) Launch() *Instance {
	d.t.Helper()
	return d.LaunchAs("run")
}

// LaunchAs is Launch with another command that takes the flags of run.
func (d *Deployment) LaunchAs(command ...string) *Instance {
	d.t.Helper()
	in := &Instance{t: d.t, label: fmt.Sprintf("instance %d", len(d.instances)+1)}
	var err error
	in.addr, err = proc.FreeAddr()
	d.must(err)
	args := append(command,
		"--config", d.ConfigFile(), "--brokers", strings.Join(d.Brokers, ","),
		"--data-dir", "state", "--http", in.addr,
	)
	if d.build.Image != "" {
		in.process, err = proc.NewContainer(d.t.Context(), proc.ContainerSpec{Image: d.build.Image, Args: args, Files: d.files})
	} else {
		in.process, err = proc.NewChild(append([]string{d.build.Binary}, args...)...)
	}
	d.must(err)
	d.instances = append(d.instances, in)
	in.start()
	return in
}

// Reload gives a running instance the present configuration and SIGHUP, and does not wait for the effect.
func (d *Deployment) Reload(in *Instance) {
	d.t.Helper()
	config, err := yaml.Marshal(d.config)
	d.must(err)
	d.must(in.process.Rewrite(d.t.Context(), filepath.Join(d.dir, configFile), config))
	in.Signal(syscall.SIGHUP)
}

// CheckAlive fails the test if an instance has exited without being told to.
func (d *Deployment) CheckAlive() {
	d.t.Helper()
	for _, in := range d.instances {
		if in.running {
			in.checkAlive()
		}
	}
}

func (d *Deployment) remove() {
	ctx, cancel := context.WithTimeout(context.Background(), await.Patience)
	defer cancel()
	for _, in := range d.instances {
		if d.t.Failed() {
			in.report(ctx)
		}
		if err := in.process.Remove(ctx); err != nil {
			d.t.Errorf("remove %s: %v", in.label, err)
		}
	}
	// A cluster of our own goes as a whole.
	if len(d.Cluster.Nodes) == 0 {
		if err := d.Cluster.DeleteTopicsWithPrefix(ctx, d.Name); err != nil {
			d.t.Errorf("delete the topics of %s: %v", d.Name, err)
		}
	}
}

func (d *Deployment) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}
