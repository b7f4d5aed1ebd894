package configs

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestComposeConfiguresTarry(t *testing.T) {
	var file struct {
		Services map[string]struct {
			Environment             map[string]string
			Ports, Volumes, Command []string
		}
	}
	must(t, yaml.Unmarshal(read(t, "compose/compose.yaml"), &file))
	tarry, mounted := file.Services["tarry"], map[string]string{}
	for _, volume := range tarry.Volumes {
		parts := strings.Split(volume, ":")
		mounted[parts[0]] = parts[1]
	}
	if got := tarry.Environment["TARRY_CONFIG"]; got != mounted["./tarry.yaml"] {
		t.Errorf("tarry.yaml is not mounted at %s", got)
	}
	for name := range tarry.Environment {
		t.Setenv(name, "example")
	}
	cfg := parse(t, "compose/tarry.yaml", string(read(t, "compose/tarry.yaml")))
	if port, volume := strings.Split(tarry.Ports[0], ":")[2], mounted["tarry"]; cfg.HTTP.Listen != "0.0.0.0:"+port || cfg.DataDir != volume {
		t.Errorf("Tarry listens on %s and writes to %s, but its container has port %s and a volume at %s", cfg.HTTP.Listen, cfg.DataDir, port, volume)
	}

	if !bytes.Contains(read(t, "compose/kafka.properties"), []byte("://"+cfg.Kafka.Brokers[0])) {
		t.Errorf("Kafka does not advertise %s", cfg.Kafka.Brokers[0])
	}
	if queue := cfg.Queues[0].Name; !slices.Contains(file.Services["consumer"].Command, "--topic="+queue) {
		t.Errorf("the consumer does not read the queue %s", queue)
	}
}
