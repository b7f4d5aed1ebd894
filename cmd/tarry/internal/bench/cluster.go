package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/probe"
)

const adminTimeout = 30 * time.Second

func (h *harness) newClient(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(h.cluster.Connection, opts)...)
}

// newName returns a name for a topic or a deployment that nothing has used.
func (h *harness) newName(role string) string {
	h.names++
	return fmt.Sprintf("%s%d-%s", h.cluster.Prefix, h.names, role)
}

func (h *harness) newTopic(ctx context.Context, role string) (string, error) {
	topic := h.newName(role)
	return topic, h.cluster.CreateTopic(ctx, topic, h.Partitions)
}

// newTarget creates a topic and a reader of it, which the caller closes.
func (h *harness) newTarget(ctx context.Context) (string, *probe.Reader, error) {
	target, err := h.newTopic(ctx, "target")
	if err != nil {
		return "", nil, err
	}
	reader, err := probe.NewReader(h.cluster.Connection, target)
	return target, reader, err
}
