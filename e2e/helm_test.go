//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/kafka"
	"github.com/tarry/tarry/e2e/internal/proc"
	"github.com/tarry/tarry/e2e/internal/tarry"
)

const chartValues = `
monitoring: {enabled: true}
secretFiles: [certificate]
env: [{name: WORD, valueFrom: {secretKeyRef: {name: login, key: word}}}]
config:
  kafka: {brokers: %q, replication_factor: 1}
  http: %s
  inbox: {partitions: 1}
  max_delay: 86400000000
  schedules:
    - {name: a, cron: "* * * * * *", target: %s, key: "007", value: "$1 ${WORD} $${WORD} {{ .Release.Name }} <no value>\u00a0\t\n---\n"}
`

func TestChartRunsTarry(t *testing.T) {
	t.Parallel()
	for scheme, settings := range map[string]string{
		"http":  "{}",
		"https": "{tls: {cert_file: /secrets/certificate/tls.crt, key_file: /secrets/certificate/tls.key}}",
	} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			d, ca := tarry.New(t, build, shared), kafka.NewCA(t)
			target := d.CreateTopic("out", 1)
			cert, key := ca.Issue(t, "tarry")
			release := renderChart(t, d.Name, fmt.Sprintf(chartValues, strings.Join(d.Brokers, ","), settings, target))
			addr := startPod(t, release, map[string]map[string]string{
				"login":       {"token": "the-token", "word": "a: #b"},
				"certificate": {"tls.crt": string(cert), "tls.key": string(key)},
			})

			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(ca.PEM)
			client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
			container := release.pod().Spec.Containers[0]
			awaitAnswer := func(scheme, port, path, token, want string) {
				t.Helper()
				if port != container.Ports[0].Name {
					t.Fatalf("%s is asked of the port %q", path, port)
				}
				await.Until(t, func() error { return getExpecting(client, scheme+"://"+addr+path, token, want) })
			}
			for probe, want := range map[*podProbe]string{&container.Startup: "ok\n", &container.Readiness: "ready\n", &container.Liveness: "ok\n"} {
				awaitAnswer(probe.Get.Scheme, probe.Get.Port, probe.Get.Path, "", want)
			}
			awaitAnswer(scheme, container.Ports[0].Name, "/v1/status", "the-token", d.Name+"-tarry")

			monitor, scrapes := release.first("ServiceMonitor"), 0
			for _, m := range release {
				if endpoint := monitor.Spec.Endpoints[0]; m.Kind == "Service" && monitor.selects(m.Metadata.Labels) && m.Spec.Ports[0].Name == endpoint.Port {
					awaitAnswer(endpoint.Scheme, m.Spec.Ports[0].Target, endpoint.Path, "", tarry.Pending)
					scrapes++
				}
			}
			if scrapes != 1 {
				t.Errorf("each instance is scraped %d times", scrapes)
			}

			const want = "$1 a: #b ${WORD} {{ .Release.Name }} <no value>\u00a0\t\n---\n"
			if got := shared.Read(t, target, 1)[0]; string(got.Key) != "007" || string(got.Value) != want {
				t.Errorf("the schedule sent %q with the key %q, want %q with 007", got.Value, got.Key, want)
			}
		})
	}
}

func getExpecting(client *http.Client, url, token, want string) error {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && (resp.StatusCode != http.StatusOK || !strings.Contains(string(body), want)) {
		err = fmt.Errorf("GET %s: %s: %.200s, want %q", url, resp.Status, body, want)
	}
	return err
}

// startPod does a kubelet's work with a child process, and returns its address. Only that, which is on
// loopback, and the paths of mounts, which are under a temporary directory, differ from the pod's.
func startPod(t *testing.T, release manifests, secrets map[string]map[string]string) (addr string) {
	pod, configMap, root := release.pod().Spec, release.first("ConfigMap"), t.TempDir()
	container := pod.Containers[0]
	mounts := map[string]string{}
	var paths []string
	for _, mount := range container.Mounts {
		mounts[mount.Name] = root + mount.Path
		paths = append(paths, mount.Path, root+mount.Path)
		must(t, os.MkdirAll(root+mount.Path, 0o700))
	}
	moved := strings.NewReplacer(paths...)

	var config struct {
		DataDir string `yaml:"data_dir"`
		HTTP    struct{ Listen string }
	}
	must(t, yaml.Unmarshal([]byte(configMap.Data["tarry.yaml"]), &config))
	if root+config.DataDir != mounts["tarry-data"] || config.HTTP.Listen != "0.0.0.0:"+container.Ports[0].Number {
		t.Fatalf("%+v does not fit the container's volume and port", config)
	}
	for _, volume := range pod.Volumes {
		files := secrets[volume.Secret.Name]
		if volume.ConfigMap.Name == configMap.Metadata.Name {
			files = map[string]string{"tarry.yaml": moved.Replace(configMap.Data["tarry.yaml"])}
		}
		for name, text := range files {
			must(t, os.WriteFile(filepath.Join(mounts[volume.Name], name), []byte(text), 0o400))
		}
	}

	addr, err := proc.FreeAddr()
	must(t, err)
	argv := []string{"env", "TARRY_HTTP=" + addr}
	for _, variable := range container.Env {
		argv = append(argv, variable.Name+"="+secrets[variable.From.Secret.Name][variable.From.Secret.Key])
	}
	argv = append(argv, build.Binary)
	for _, arg := range container.Args {
		argv = append(argv, moved.Replace(arg))
	}
	process, err := proc.NewChild(argv...)
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(proc.Tail(context.Background(), process, 20))
		}
		must(t, process.Remove(context.Background()))
	})
	must(t, process.Start(t.Context()))
	return addr
}
