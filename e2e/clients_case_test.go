//go:build e2e

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarry/tarry/e2e/internal/await"
)

// errNotYet marks a difference that waiting may mend. Any other fails a case at once.
var errNotYet = errors.New("so far")

// caseRun is one case against one client. It names a delivery by the message's "as" and the attempt, such as "a2".
type caseRun struct {
	*clientRig
	name      string
	mayRepeat bool // a handler may run again for the same attempt

	sent    map[string]*kgo.Record // by the header "case"
	written []*loggedRecord        // by the calls

	// What the steps so far expect.
	handled []string
	answers map[string]headerPatterns
	arrives []caseArrival
}

func newCaseRun(rig *clientRig, name string) *caseRun {
	return &caseRun{clientRig: rig, name: name, sent: map[string]*kgo.Record{}, answers: map[string]headerPatterns{}}
}

func (c *caseRun) run(t *testing.T, steps []caseStep) {
	for _, s := range steps {
		switch verb, call := s.call(); {
		case call != nil:
			c.perform(t, s, verb, call)
		case s.Inbox != "":
			c.setInbox(t, s.Inbox)
		default:
			await.Time(time.Now().Add(s.Uncommitted))
			if open, committed := c.byCommit(t, c.records()); len(open) == 0 || len(committed) > 0 {
				t.Fatalf("want no commit, but the group is before %v and past %v", open, committed)
			}
		}
		if len(s.Handled)+len(s.Answers)+len(s.Arrives) == 0 {
			continue
		}
		c.handled, c.arrives = append(c.handled, s.Handled...), append(c.arrives, s.Arrives...)
		maps.Copy(c.answers, s.Answers)
		await.Until(t, func() error {
			err := c.check()
			if !errors.Is(err, errNotYet) {
				must(t, err)
			}
			return err
		})
	}
}

func (c *caseRun) perform(t *testing.T, s caseStep, verb string, call *caseCall) {
	t.Helper()
	command, message := call.command(t, verb, c.name), c.name+"/"+call.As
	want := command.record(call.Topic)
	if command.Headers == nil {
		want.Key, want.Value = []byte(command.ID), []byte{}
	} else if c.sent[message] != nil {
		t.Fatalf(`each message of a case needs an "as" of its own`)
	} else {
		c.sent[message] = want
	}
	if verb == "produce" {
		c.produce(t, command.record(call.Topic), call.Transaction)
		return
	}
	if s.Reply != nil {
		command.ReplyTo = c.replies
	}
	switch refusal := c.driver.call(t, command); {
	case refusal == nil && s.Refused:
		t.Fatalf("the %s was not refused", verb)
	case s.Refused:
		return
	case refusal != nil:
		t.Fatalf("the %s failed: %s", verb, *refusal)
	}

	r := c.awaitRecord(t, "the record of the "+verb, func(r *loggedRecord) bool {
		if verb == "send" {
			return r.inSource && r.message == message && !r.isAnswer()
		}
		return r.inSource && r.op == verb && r.text("tarry-id") == command.ID && !slices.Contains(c.written, r)
	})
	c.written = append(c.written, r)
	must(t, r.carries(want))
	if source := cmp.Or(command.Source, c.Inbox()); r.Topic != source || call.Transaction != "" && !r.Attrs.IsTransactional() {
		t.Fatalf("want %v in %s, and in the application's transaction if there is one", r, source)
	}
	if s.Writes != nil {
		checkWritten(t, r, s.Writes, command.ReplyTo)
	}
	if s.Reply != nil {
		must(t, c.awaitRecord(t, "the reply to "+r.String(), func(reply *loggedRecord) bool {
			return reply.Topic == c.replies && reply.text("tarry-origin") == receipt(r.Record)
		}).match(s.Reply))
	}
}

func checkWritten(t *testing.T, r *loggedRecord, headers map[string]string, replyTo string) {
	t.Helper()
	var got, want []string
	for _, h := range r.Headers {
		if isTarrys(h) {
			got = append(got, h.Key+"="+string(h.Value))
		}
	}
	for name, value := range headers {
		want = append(want, name+"="+value)
	}
	if replyTo != "" {
		want = append(want, "tarry-reply-to="+replyTo)
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Fatalf("the client wrote %q, want %q", got, want)
	}
}

// records are those that carry one of the case's messages.
func (c *caseRun) records() (records []*loggedRecord) {
	for _, r := range c.topics.all() {
		if c.sent[r.message] != nil {
			records = append(records, r)
		}
	}
	return records
}

func (c *caseRun) deliveryName(message string, attempt int) string {
	return strings.TrimPrefix(message, c.name+"/") + strconv.Itoa(attempt)
}

// check compares all that has happened with all that is expected. A lasting difference hides those that may pass.
func (c *caseRun) check() error {
	errs := []error{c.checkHandled(), c.checkAnswers(), c.checkArrivals()}
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !errors.Is(err, errNotYet) }); i >= 0 {
		return errs[i]
	}
	return errors.Join(errs...)
}

func (c *caseRun) checkHandled() error {
	events, err := c.driver.heard()
	if err != nil {
		return err
	}
	var got []string
	for _, e := range events {
		sent, name := c.sent[e.Handled], c.deliveryName(e.Handled, e.Attempt)
		if sent == nil || c.mayRepeat && slices.Contains(got, name) {
			continue
		}
		if got = append(got, name); !identical(e.Key, sent.Key) || e.Queue != "json" && !identical(e.Value, sent.Value) {
			return fmt.Errorf("the handler got %s, want %s", spell(&kgo.Record{Key: e.Key, Value: e.Value}), spell(sent))
		}
	}
	if len(got) > len(c.handled) || !slices.Equal(got, c.handled[:len(got)]) {
		return fmt.Errorf("the handler got %v, want %v", got, c.handled)
	} else if len(got) < len(c.handled) {
		return fmt.Errorf("%w the handler got %v, want %v", errNotYet, got, c.handled)
	}
	return nil
}

func (c *caseRun) checkAnswers() error {
	deliveries, written := map[string]*loggedRecord{}, map[string][]*loggedRecord{}
	for _, r := range c.topics.all() {
		about := r
		if r.isAnswer() {
			about = cmp.Or(c.topics.deliveryFor(r), r)
		}
		if c.sent[about.message] == nil {
			continue
		}
		if name := c.deliveryName(about.message, about.attempt()); r.isAnswer() {
			written[name] = append(written[name], r)
		} else if c.queueOf[r.Topic] != "" {
			deliveries[name] = r
		}
	}
	missing := maps.Clone(c.answers)
	for name, records := range written {
		if deliveries[name] == nil {
			return fmt.Errorf("%w there is no delivery %s for %v", errNotYet, name, records)
		}
		if answered, err := c.checkAnswer(deliveries[name], records, c.answers[name]); err != nil {
			return fmt.Errorf("the answer to delivery %s: %w", name, err)
		} else if answered {
			delete(missing, name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%w deliveries %v have no answer", errNotYet, slices.Sorted(maps.Keys(missing)))
	}
	return nil
}

// checkAnswer takes all that was written about a delivery. Where that begins with a lease, the lease carries the message.
func (c *caseRun) checkAnswer(delivery *loggedRecord, records []*loggedRecord, want headerPatterns) (answered bool, err error) {
	carrier, queue := records[0], c.queueOf[delivery.Topic]
	gated := queue == c.Topic("gated") && delivery.text("tarry-gate") != ""
	if c.leases && carrier.op == "lease" {
		records = slices.DeleteFunc(records, func(r *loggedRecord) bool { return r.op == "lease" || r.op == "ack" && !gated })
	}
	if len(records) == 0 {
		return false, nil
	} else if len(records) > 1 || want == nil {
		return false, fmt.Errorf("%v is more than is expected", records)
	}
	answer := records[0]
	if reason := answer.text("tarry-error"); len(reason) > 1024 || !utf8.ValidString(reason) {
		return false, fmt.Errorf("want at most 1 KiB of UTF-8 as the error, got %d bytes: %q", len(reason), reason)
	}
	if !slices.Equal(answer.values("tarry-queue"), []string{queue}) || answer.text("tarry-delay") != "" && want["tarry-delay"] == nil {
		return false, fmt.Errorf("want one tarry-queue, %s, and a tarry-delay only if the handler gave one, in %v", queue, answer)
	}
	if gated {
		if gate := delivery.text("tarry-gate"); answer.text("tarry-gate") != gate && answer.text("tarry-receipt") != gate {
			return false, fmt.Errorf("want the gate's receipt %s in %v", gate, answer)
		}
		return true, answer.match(want)
	}
	origin := caseText(cmp.Or(delivery.text("tarry-origin"), receipt(delivery.Record)))
	whole := &loggedRecord{Record: new(*answer.Record)}
	if carrier != answer {
		whole.Headers = slices.Concat(carrier.Headers, answer.Headers)
	}
	return true, cmp.Or(carrier.carries(c.sent[delivery.message]), whole.match(headerPatterns{"tarry-origin": &origin}), whole.match(want))
}

// checkArrivals allows records that the case does not list only in the queues' topics, where checkHandled counts them.
func (c *caseRun) checkArrivals() error {
	missing := slices.Clone(c.arrives)
	for _, r := range c.records() {
		if r.inSource && !r.isAnswer() && !slices.Contains(c.written, r) {
			return fmt.Errorf("no call accounts for %v", r)
		} else if r.inSource {
			continue
		}
		if err := r.carries(c.sent[r.message]); err != nil {
			return err
		}
		i := slices.IndexFunc(missing, func(a caseArrival) bool { return a.In == r.Topic && r.match(a.Has) == nil })
		switch {
		case i >= 0 && missing[i].After > 0:
			if err := c.checkWaited(r, missing[i].After); err != nil {
				return err
			}
			fallthrough
		case i >= 0:
			missing = slices.Delete(missing, i, i+1)
		case c.queueOf[r.Topic] == "":
			if i = slices.IndexFunc(missing, func(a caseArrival) bool { return a.In == r.Topic }); i >= 0 {
				return r.match(missing[i].Has)
			}
			return fmt.Errorf("%v is not expected", r)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%w %d of the arrivals are missing, the first in %s; the case's records are %v", errNotYet, len(missing), missing[0].In, c.records())
	}
	return nil
}

// checkWaited measures from the record that asked for the delay.
func (c *caseRun) checkWaited(released *loggedRecord, delay time.Duration) error {
	for _, r := range c.topics.all() {
		if r.text("tarry-delay") != strconv.FormatInt(delay.Milliseconds(), 10) {
			continue
		}
		if slices.Contains(c.written, r) || r.isAnswer() && cmp.Or(c.topics.deliveryFor(r), r).message == released.message {
			if waited := released.Timestamp.Sub(r.Timestamp); waited < delay {
				return fmt.Errorf("%v came %v after %v", released, waited, r)
			}
			return nil
		}
	}
	return fmt.Errorf("%w no record asks for a delay of %v", errNotYet, delay)
}
