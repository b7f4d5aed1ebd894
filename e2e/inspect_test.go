//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tarry/tarry/e2e/internal/await"
	"github.com/tarry/tarry/e2e/internal/ledger"
	"github.com/tarry/tarry/e2e/internal/tarry"
	"github.com/tarry/tarry/internal/apitypes"
)

// An operator types commands on the host, also where the instances are containers.
type operator struct {
	t      *testing.T
	binary string
}

func newOperator(t *testing.T) operator { return operator{t, build.Binary} }

// try returns the exit status and stderr, and decodes whatever JSON the command printed.
func (o operator) try(in *tarry.Instance, result any, args ...string) (status int, stderr string) {
	o.t.Helper()
	var said bytes.Buffer
	cmd := exec.CommandContext(o.t.Context(), o.binary, append(args, "--json", "--url", in.URL())...)
	cmd.Env, cmd.Stderr = []string{}, &said
	stdout, err := cmd.Output()
	if cmd.ProcessState == nil {
		o.t.Fatal(err)
	}
	if result != nil && len(stdout) > 0 {
		if err := json.Unmarshal(stdout, result); err != nil {
			o.t.Fatalf("tarry %q: %v: %s", args, err, &said)
		}
	}
	return cmd.ProcessState.ExitCode(), said.String()
}

func (o operator) must(in *tarry.Instance, result any, args ...string) {
	o.t.Helper()
	if status, stderr := o.try(in, result, args...); status != 0 {
		o.t.Fatalf("tarry %q exited with %d: %s", args, status, stderr)
	}
}

// awaitWell waits until status finds no problem, and that many instances and pending messages.
func (o operator) awaitWell(in *tarry.Instance, instances, pending int) (s apitypes.Status) {
	o.t.Helper()
	await.Until(o.t, func() error {
		s = apitypes.Status{}
		if status, stderr := o.try(in, &s, "status"); status != 0 || len(s.Instances) != instances || s.Pending != int64(pending) {
			return fmt.Errorf("status exited with %d (%s), and gave %+v", status, stderr, s)
		}
		return nil
	})
	return s
}

func TestEitherInstanceAnswersForBoth(t *testing.T) {
	d, l := deploy(t)
	// The stopped instance must stay in the group for as long as the test asks about it.
	d.Configure(`kafka: {session_timeout: 3m}`)
	op, first, second := newOperator(t), d.Start(), d.Start()
	awaitSharing(t, first, second)
	const count = 2400 // several pages
	sent := l.Send(named("tarry-id", stream(count, time.Now().Add(time.Hour), count*time.Second))...)
	dueOf := func(i int) string { return strconv.FormatInt(sent[i].DueAt.UnixMilli(), 10) }
	checkList := func(in *tarry.Instance, want []*ledger.Entry, filter ...string) {
		t.Helper()
		var page apitypes.PendingPage
		op.must(in, &page, append([]string{"list", "--all"}, filter...)...)
		if !slices.EqualFunc(page.Items, want, func(m apitypes.PendingSummary, e *ledger.Entry) bool {
			return m.ID == string(e.Key) && m.Due.Equal(e.DueAt) && m.Partition == e.Partition && m.Target == e.Target
		}) {
			t.Fatalf("list %q gave %d messages, which are not the %d that were sent, in order", filter, len(page.Items), len(want))
		}
	}

	for _, in := range []*tarry.Instance{first, second} {
		if s := op.awaitWell(in, 2, count); len(s.Shards) != tarry.InboxPartitions || s.Instances[0].Pending == 0 || s.Instances[1].Pending == 0 {
			t.Errorf("status gave %+v", s)
		}
		checkList(in, sent)
		checkList(in, sent[100:110], "--from", dueOf(100), "--until", dueOf(110), "--target", l.Target)
		checkList(in, sent[777:778], "--id-prefix", "777")
		checkList(in, sent[5:6], "--key", "5", "--source", d.Inbox(), "--state", "scheduled")
		checkList(in, nil, "--target", "elsewhere")
		for _, e := range sent[:tarry.InboxPartitions] {
			var byID, byRef apitypes.PendingRecord
			op.must(in, &byID, "show", string(e.Key))
			op.must(in, &byRef, "show", byID.Ref)
			if *byID.Message.Key != string(e.Key) || !byID.Due.Equal(e.DueAt) || byRef.ID != byID.ID {
				t.Errorf("message %s is shown as %+v, and by its ref as %+v", e.Key, byID, byRef)
			}
		}
		if status, stderr := op.try(in, nil, "show", "absent"); status != 3 {
			t.Errorf("show of no message exited with %d: %s", status, stderr)
		}
	}

	reachable := first.Metric(tarry.Pending)
	second.Signal(syscall.SIGSTOP)
	var s apitypes.Status
	status, _ := op.try(first, &s, "status")
	silent := func(in apitypes.InstanceStatus) bool { return in.State == apitypes.InstanceSilent }
	unknown := slices.IndexFunc(s.Shards, func(shard apitypes.ShardStatus) bool { return shard.State == apitypes.ShardUnknown })
	if status != 5 || !slices.ContainsFunc(s.Instances, silent) || unknown < 0 || s.Pending != int64(reachable) {
		t.Fatalf("with an instance stopped, status exited with %d and gave %+v", status, s)
	}
	partition := s.Shards[unknown].Partition
	shard := fmt.Sprintf("%s/%d", d.Inbox(), partition)
	var page apitypes.PendingPage
	if status, stderr := op.try(first, &page, "list", "--all"); status != 5 || len(page.Items) != reachable || !strings.Contains(stderr, shard) {
		t.Errorf("list exited with %d and gave %d of %d messages: %s", status, len(page.Items), reachable, stderr)
	}
	if status, stderr := op.try(first, nil, "show", string(sent[partition].Key)); status != 4 || !strings.Contains(stderr, shard) {
		t.Errorf("show exited with %d: %s", status, stderr)
	}

	second.Signal(syscall.SIGCONT)
	op.awaitWell(first, 2, count)
	checkList(first, sent)
}
