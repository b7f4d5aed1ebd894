package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/config"
	"github.com/tarry/tarry/internal/header"
	"github.com/tarry/tarry/router"
	"github.com/tarry/tarry/sidecar/internal/trouble"
)

// maxSuggested keeps the line that is to be copied short enough to read.
const maxSuggested = 50

// EnforcesACLs reports whether the cluster lets some clients write where others may not. Where the brokers show no
// ACLs, as with roles that a cloud keeps outside Kafka, a login is taken to mean that it does.
func EnforcesACLs(ctx context.Context, admin *kgo.Client, k config.Kafka) (bool, error) {
	logsIn := k.SASL.Mechanism != "" || k.TLS.CertFile != ""
	req := kmsg.NewPtrDescribeACLsRequest()
	req.ResourceType, req.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
	req.Operation, req.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
	resp, err := req.RequestWith(ctx, admin)
	if err != nil {
		brokers, _ := kadm.NewClient(admin).ApiVersions(ctx)
		for _, b := range brokers {
			if _, offered := b.KeyMaxVersion(req.Key()); b.Err == nil && !offered {
				return logsIn, nil
			}
		}
		return false, fmt.Errorf("asking whether the cluster has ACLs: %w", err)
	}
	switch err := kerr.ErrorForCode(resp.ErrorCode); {
	case errors.Is(err, kerr.SecurityDisabled):
		return strings.EqualFold(k.SASL.Mechanism, "AWS_MSK_IAM"), nil
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return true, nil
	}
	return logsIn || len(resp.Resources) > 0, nil
}

// MissingAllow says what a configuration must gain on a cluster with ACLs, or nothing. There, a source that reaches
// any topic would lend Tarry's rights to whoever may write to it.
func MissingAllow(cfg *config.Config, d router.Definitions) string {
	var lines []string
	if cfg.Inbox.Allow == nil {
		lines = append(lines, fmt.Sprintf("inbox: {allow: %s}", suggestedAllow(d)))
	}
	for _, s := range cfg.Sources {
		if s.Reach() == nil {
			lines = append(lines, fmt.Sprintf("allow: %s (or a target) to source %s", suggestedAllow(d), cmp.Or(s.Topic, s.Pattern)))
		}
	}
	if lines == nil {
		return ""
	}
	return `list the topics, queues and exchanges that producers may reach ("*" is any text): add ` + strings.Join(lines, ", and ")
}

func suggestedAllow(d router.Definitions) string {
	names := []string{}
	for _, q := range d.Queues {
		names = append(names, q.Name)
	}
	for _, e := range d.Exchanges {
		// A list may name an exchange that is not in the file only if that could be a topic's name.
		if header.CheckTopic(e.Name) == nil {
			names = append(names, e.Name)
		}
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > maxSuggested {
		names = names[:maxSuggested]
	}
	list, _ := json.Marshal(names) // which is YAML too; plain data cannot fail
	return strings.ReplaceAll(string(list), ",", ", ")
}

func (d *Discovery) checkAllow(ctx context.Context, v *view) (err error) {
	if d.newSources.enforcesACLs, err = EnforcesACLs(ctx, d.Admin, d.Config.Kafka); err != nil || !d.newSources.enforcesACLs {
		return err
	}
	if fix := MissingAllow(d.Config, v.Topology.Definitions()); fix != "" {
		return trouble.Refuse("this cluster enforces ACLs, and a record could have Tarry write to any topic with Tarry's rights; %s", fix)
	}
	return nil
}
