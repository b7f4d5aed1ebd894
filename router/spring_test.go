package router

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestABindingMatchesAnEnumFromSpring(t *testing.T) {
	untyped := []kgo.RecordHeader{{Key: "kind", Value: []byte(`"PDF"`)}}
	typed := []kgo.RecordHeader{untyped[0], {Key: "spring_json_header_types", Value: []byte(`{"kind":"shop.Kind"}`)}}
	bare, quoted := wantedHeader{name: "kind", value: "PDF"}, wantedHeader{name: "kind", value: `"PDF"`}
	if !bare.in(typed) || !quoted.in(typed) || bare.in(untyped) {
		t.Errorf("PDF matches: %v; with its quotes: %v; with no type: %v", bare.in(typed), quoted.in(typed), bare.in(untyped))
	}
}
