package sidecar

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/sidecar/internal/doctor"
)

func TestAClusterWithACLsNeedsAllowLists(t *testing.T) {
	const queues = "\nqueues: [{name: sms}, {name: billing}]"
	d := deploy(t, "")
	d.broker.ControlKey(int16(kmsg.DescribeACLs), func(req kmsg.Request) (kmsg.Response, error, bool) {
		d.broker.KeepControl()
		resp := req.ResponseKind().(*kmsg.DescribeACLsResponse)
		resp.ErrorCode = kerr.ClusterAuthorizationFailed.Code
		return resp, nil, true
	})
	for yaml, line := range map[string]string{
		"":                     "inbox: {allow: []}",
		queues:                 `inbox: {allow: ["billing", "sms"]}`,
		"inbox: {target: out}": "inbox: {allow: []}",
		"inbox: {allow: [out]}\nsources: [{topic: in}]": "to source in",
	} {
		d.yaml = yaml
		if _, err := d.launch(d.config()); err == nil || !strings.Contains(err.Error(), line) || !d.diagnosed(doctor.ACLs, line) {
			t.Fatalf("with %q, the start or the doctor did not ask for %s: %v", yaml, line, err)
		}
	}

	d.yaml = `inbox: {allow: ["billing", "sms"]}` + queues + "\nsources: [{topic: in, target: out}]"
	d.start()
	d.send("tarry.inbox", "forbidden", "tarry-target", "out")
	d.send("tarry.inbox", "allowed", "tarry-target", "sms")
	d.expect("tarry.dlq", "forbidden")
	d.expect("sms", "allowed")
}
