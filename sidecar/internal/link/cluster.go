package link

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/kafka/connect"
	"github.com/tarry/tarry/sidecar/internal/topics"
)

// A cluster is one link's view of a Kafka cluster, and of the deployment there.
type cluster struct {
	name    string // empty for the local one
	cfg     *config.Config
	opts    []kgo.Opt
	admin   *kgo.Client
	catalog *catalog
}

// blame explains an error, and says which cluster it is about.
func (c *cluster) blame(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return inCluster(c.name, fmt.Errorf("no answer in time from %s; \"tarry doctor\" tries the connection", strings.Join(c.cfg.Kafka.Brokers, ", ")))
	}
	return inCluster(c.name, connect.Explain(c.cfg.Kafka, err))
}

// id is the one that Kafka has given the cluster.
func (c *cluster) id(ctx context.Context) (string, error) {
	resp, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, c.admin)
	if err != nil || resp.ClusterID == nil {
		return "", c.blame(err)
	}
	return *resp.ClusterID, nil
}

// errAbsent is how describe's error ends for a topic that is not there.
var errAbsent = errors.New("does not exist")

// describe fails unless the topics exist and allow an operation. It leaves blame to the caller.
func (c *cluster) describe(ctx context.Context, op kadm.ACLOperation, names ...string) (map[string]topics.Info, error) {
	infos, err := topics.Describe(ctx, c.admin, names...)
	for i := 0; i < len(names) && err == nil; i++ {
		switch info := infos[names[i]]; {
		case info.Absent():
			err = fmt.Errorf("topic %s %w", info.Name, errAbsent)
		case !info.Allows(op):
			err = fmt.Errorf("%s on topic %s: %w", op, info.Name, kerr.TopicAuthorizationFailed)
		case info.Err != nil:
			err = fmt.Errorf("topic %s: %w", info.Name, info.Err)
		}
	}
	return infos, err
}

// site names the deployment on the cluster, in tarry-via. Deployments on different clusters often share a name,
// so it adds the id of a topic that each has.
func (c *cluster) site(ctx context.Context) (name, id string, err error) {
	topic := c.cfg.TopologyTopic()
	infos, err := c.describe(ctx, kadm.OpWrite, topic)
	if errors.Is(err, errAbsent) {
		err = fmt.Errorf("%w, so no Tarry named %s has run there; start one, or set the cluster's deployment", err, c.cfg.Name)
	}
	topicID := infos[topic].ID
	id = hex.EncodeToString(topicID[:8])
	return c.cfg.Name + "@" + id, id, c.blame(err)
}
