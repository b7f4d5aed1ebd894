package schema

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"testing"
)

type object = map[string]any

// Helm reads one schema and no other file, so the chart's has the configuration's as its $defs.
func TestTheChartsSchemaIsCurrent(t *testing.T) {
	const path = configs + "helm/values.schema.json"
	got, err := os.ReadFile(path)
	must(t, err)
	generated, err := Generate()
	must(t, err)
	var chart, config object
	must(t, json.Unmarshal(got, &chart))
	must(t, json.Unmarshal(generated, &config))

	defs := config["$defs"].(object)
	delete(config, "$defs")
	delete(config, "$schema")
	defs["config"], defs["text"] = config, object{"type": "string"}
	requireQuotes(config)
	chart["$defs"] = defs

	want, err := json.MarshalIndent(chart, "", "  ")
	must(t, err)
	if want = append(want, '\n'); *update {
		must(t, os.WriteFile(path, want, 0o644))
	} else if !bytes.Equal(got, want) {
		t.Error("configs/helm/values.schema.json is out of date; run: go test ./internal/config/schema -update")
	}
}

// requireQuotes refuses what may have been text until Helm read it. Tarry keeps 007, 1.10 and no as they are
// written, but Helm makes them 7, 1.1 and false, in keys too.
func requireQuotes(node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			requireQuotes(item)
		}
	case object:
		for _, child := range node {
			requireQuotes(child)
		}
		if items, _ := node["items"].(object); items["$ref"] == "#/$defs/text" {
			node["type"] = slices.DeleteFunc(node["type"].([]any), func(name any) bool { return name == "number" })
		}
		if _, anyKey := node["additionalProperties"].(object); anyKey {
			node["propertyNames"] = object{"not": object{"enum": []string{"true", "false"}}}
		}
	}
}
