//go:build e2e

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// leastValues are those that the chart requires.
const leastValues = `{image: {repository: tarry, tag: 1.0.0}, token: {existingSecret: login}, config: {kafka: {brokers: "127.0.0.1:9092"}}}`

// chartTool runs helm or promtool: the one that `.ci/configs --install` has fetched, or else that on the PATH.
func chartTool(t *testing.T, name string, args ...string) ([]byte, error) {
	if fetched, err := exec.LookPath("../.cache/configs/" + name); err == nil {
		name = fetched
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		t.Fatalf("%v; run .ci/configs --install", err)
	} else if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", name, err, out, &stderr)
	}
	return out, err
}

func helmTemplate(t *testing.T, release string, values ...string) ([]byte, error) {
	args, dir := []string{"template", release, "../configs/helm", "--namespace", "apps"}, t.TempDir()
	for i, text := range append([]string{leastValues}, values...) {
		file := filepath.Join(dir, fmt.Sprint(i))
		must(t, os.WriteFile(file, []byte(text), 0o600))
		args = append(args, "--values", file)
	}
	return chartTool(t, "helm", args...)
}

// A manifest has the fields of the chart's objects that must agree with one another, or with Tarry.
type manifest struct {
	Kind     string
	Metadata struct {
		Name   string
		Labels map[string]any
	}
	Data map[string]string
	Spec struct {
		Selector map[string]any
		Template podTemplate
		Ports    []struct {
			Name   string
			Target string `yaml:"targetPort"`
		}
		Endpoints []struct {
			Port, Scheme, Path string
			Relabelings        []struct {
				Label       string `yaml:"targetLabel"`
				Replacement string
			}
		}
		Groups []any
	}
}

type podTemplate struct {
	Metadata struct{ Labels, Annotations map[string]any }
	Spec     struct {
		Containers []podContainer
		Volumes    []struct {
			Name      string
			ConfigMap struct{ Name string } `yaml:"configMap"`
			Secret    struct {
				Name string `yaml:"secretName"`
			}
		}
	}
}

type podContainer struct {
	Args []string
	Env  []struct {
		Name string
		From struct {
			Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number string `yaml:"containerPort"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Resources struct{ Limits map[string]string }
	Startup   podProbe `yaml:"startupProbe"`
	Readiness podProbe `yaml:"readinessProbe"`
	Liveness  podProbe `yaml:"livenessProbe"`
}

type podProbe struct {
	Get struct{ Path, Port, Scheme string } `yaml:"httpGet"`
}

type manifests []manifest

func renderChart(t *testing.T, release string, values ...string) (all manifests) {
	t.Helper()
	out, err := helmTemplate(t, release, values...)
	must(t, err)
	for decoder := yaml.NewDecoder(bytes.NewReader(out)); ; {
		var m manifest
		if err = decoder.Decode(&m); errors.Is(err, io.EOF) {
			return all
		}
		must(t, err)
		all = append(all, m)
	}
}

func (all manifests) first(kind string) manifest {
	return all[slices.IndexFunc(all, func(m manifest) bool { return m.Kind == kind })]
}

func (all manifests) pod() podTemplate { return all.first("StatefulSet").Spec.Template }

func (m manifest) selects(labels map[string]any) bool {
	selector := m.Spec.Selector
	if match, ok := selector["matchLabels"].(map[string]any); ok {
		selector = match
	}
	for name, value := range selector {
		if labels[name] != value {
			return false
		}
	}
	return selector != nil
}

func TestChartRefusesMistakes(t *testing.T) {
	t.Parallel()
	for values, complaint := range map[string]string{
		`config: {kafka: {brokers: []}}`: "config.kafka.brokers is required",
		`image: {repository: ""}`:        "image.repository and image.tag are required",
		`image: {repository: "a:1"}`:     "image.repository ends in a tag",
		`token: {existingSecret: ""}`:    "token.existingSecret is required where Helm cannot read the cluster",

		`replicas: 5`: "replicas",
		`config: {queues: [{name: a, retry: {tries: 3}}]}`: "tries",
		`config: {schedules: [{name: a, key: 007}]}`:       "schedules.0.key",
		`config: {bindings: [{headers: {on: a}}]}`:         "(?i)property ?name",
		`config: {http: {listen: "127.0.0.1:1"}}`:          "config.http.listen is always",

		`config: {http: {token: a}}`:                                           "token.existingSecret names a Secret",
		`config: {kafka: {sasl: {password: "${A:-a}"}}}`:                       "config.kafka.sasl.password would be readable",
		`config: {clusters: {b: {sasl: {client_secret: a}}}}`:                  "config.clusters.b.sasl.client_secret would be readable",
		`config: {queues: [{name: a, push: {url: ["http://a:b@127.0.0.1"]}}]}`: "push.url .* would be readable",

		`config: {memory_budget: "${BUDGET}"}`:                                  "set resources.limits.memory",
		`{config: {memory_budget: 1GiB}, resources: {limits: {memory: 1.2Gi}}}`: "must be over the 1408Mi",
	} {
		if _, err := helmTemplate(t, "tarry", values); err == nil || !regexp.MustCompile(complaint).MatchString(err.Error()) {
			t.Errorf("%s: got %v, want %q", values, err, complaint)
		}
	}
}

func TestChartFollowsTheConfiguration(t *testing.T) {
	t.Parallel()
	rolls := map[any]bool{}
	for budget, want := range map[string]string{"64MiB": "512Mi", "1073741824": "1712Mi", "0.5 GB": "1028Mi"} {
		pod := renderChart(t, "tarry", "config: {memory_budget: "+budget+"}").pod()
		if got := pod.Spec.Containers[0].Resources.Limits["memory"]; got != want {
			t.Errorf("a budget of %s has the limit %s, want %s", budget, got, want)
		}
		rolls[pod.Metadata.Annotations["checksum/config"]] = true
	}
	if len(rolls) != 3 {
		t.Error("a change of the configuration does not change the pods")
	}
}

func TestChartKeepsReleasesApart(t *testing.T) {
	t.Parallel()
	long, taken := strings.Repeat("a", 52), map[string]bool{}
	releases := []manifests{renderChart(t, "tarry"), renderChart(t, long+"1"), renderChart(t, long+"2")}
	for i, release := range releases {
		var config struct{ Name string }
		must(t, yaml.Unmarshal([]byte(release.first("ConfigMap").Data["tarry.yaml"]), &config))
		if name := release.first("StatefulSet").Metadata.Name; len(name) > 52 || taken[name] || config.Name != name {
			t.Errorf("the StatefulSet %s has too long a name, or shares it, or runs Tarry as %s", name, config.Name)
		}
		taken[config.Name] = true
		for _, m := range release {
			for j, other := range releases {
				if m.Kind != "ConfigMap" && m.selects(other.pod().Metadata.Labels) != (i == j) {
					t.Errorf("%s %s of release %d is wrong about the pods of release %d", m.Kind, m.Metadata.Name, i, j)
				}
			}
		}
	}
}

// The tests of the alerts must pass with the job that the ServiceMonitor gives, beside another release with the same faults.
func TestChartAlertsForItsOwnRelease(t *testing.T) {
	t.Parallel()
	release := renderChart(t, "shop", "monitoring: {enabled: true}")
	var job string
	for _, r := range release.first("ServiceMonitor").Spec.Endpoints[0].Relabelings {
		if r.Label == "job" {
			job = r.Replacement
		}
	}
	rules, err := yaml.Marshal(map[string]any{"groups": release.first("PrometheusRule").Spec.Groups})
	must(t, err)
	tests, err := os.ReadFile("../configs/monitoring/alerts_test.yaml")
	must(t, err)
	for _, edit := range [][2]string{
		{`(?m)^(.*job=)"tarry"(.*)$`, `$1"JOB"$2` + "\n" + `$1"other/shop-tarry"$2`},
		{`(exp_labels: \{severity: \w+)(?:, job: tarry)?`, `$1, job: JOB, namespace: apps`},
		{`(summary: .*)\btarry\b`, `${1}JOB`},
	} {
		tests = regexp.MustCompile(edit[0]).ReplaceAll(tests, []byte(strings.ReplaceAll(edit[1], "JOB", job)))
	}
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/alerts.yaml", rules, 0o600))
	must(t, os.WriteFile(dir+"/alerts_test.yaml", tests, 0o600))
	_, err = chartTool(t, "promtool", "test", "rules", dir+"/alerts_test.yaml")
	must(t, err)
}
