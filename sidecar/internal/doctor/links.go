package doctor

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/internal/kafka/connect"
)

// checkLinks connects to each cluster that a link uses, and looks for the topics that shovels name.
func (e *exam) checkLinks(ctx context.Context) {
	topics := map[string][]string{} // by cluster
	for _, l := range e.cfg.Links {
		for _, end := range [][2]string{{l.From.Cluster, l.From.Topic}, {l.To.Cluster, l.To.Topic}, {l.Upstream, ""}} {
			if cluster, topic := end[0], end[1]; topic != "" {
				topics[cluster] = append(topics[cluster], topic)
			} else if cluster != "" && topics[cluster] == nil {
				topics[cluster] = []string{}
			}
		}
	}
	for cluster, names := range topics {
		where := "cluster " + cluster
		if cluster == "" {
			where = "the local cluster"
		}
		if err := e.checkLinked(ctx, cluster, where, names); err != nil {
			e.find(Links, Failure, fmt.Sprintf("Tarry cannot use %s, so its links would wait.", where), err.Error())
		}
	}
	if len(e.cfg.Links) > 0 {
		e.pass(Links, "The clusters and topics of %s are there.", count(len(e.cfg.Links), "link"))
	}
}

func (e *exam) checkLinked(ctx context.Context, cluster, where string, names []string) error {
	kafka := e.cfg.At(cluster).Kafka
	if err := connect.Check(ctx, kafka); err != nil || len(names) == 0 {
		return err
	}
	opts, err := connect.Options(kafka)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(append(opts, kgo.ClientID(e.name()), kgo.DisableClientMetrics())...)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, e.patience)
	defer cancel()
	listed, err := kadm.NewClient(client).ListTopics(ctx, names...)
	if err != nil {
		return connect.Explain(kafka, err)
	}
	for _, name := range names {
		if listed[name].Err != nil {
			e.find(Links, Failure, fmt.Sprintf("A shovel's topic is missing on %s.", where), "Create it, or correct its name.", name)
		}
	}
	return nil
}
