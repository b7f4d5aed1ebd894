package sidecar

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarry/tarry/internal/apitypes"
)

func TestARateStaysShutWhileItsShareIsUnknown(t *testing.T) {
	for name, key := range map[string]kmsg.Key{"cannot write": kmsg.Produce, "cannot read": kmsg.ListOffsets} {
		t.Run(name, func(t *testing.T) {
			d := deploy(t, "queues: [{name: mail, partitions: 1}]")
			d.broker.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Topic: "tarry.rates", Err: kerr.TopicAuthorizationFailed, Count: 1000})
			a, b := d.startPair()
			d.mustDeclare(a, "queues: [{name: sms, partitions: 1, rate: 100/s}]")
			d.sendLetters("abc", "tarry-target", "sms")
			d.send("tarry.inbox", "after", "tarry-target", "mail")
			d.expect("mail", "after")
			d.expect("sms")
			d.await("the problem", func() bool {
				return strings.Contains(strings.Join(read[apitypes.Status](d, a, "/status").Problems, " "), "tarry.rates")
			})
			d.expect("sms")

			must(t, b.stop())
			d.expect("sms", letters("abc")...)
		})
	}
}

func TestInstancesThatHearEachOtherOpenARate(t *testing.T) {
	d := deploy(t, "queues: [{name: sms, partitions: 1, rate: 100/s}]")
	d.startPair()
	d.sendLetters("abc", "tarry-target", "sms")
	d.expect("sms", letters("abc")...)
}
