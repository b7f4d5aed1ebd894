package config

import "testing"

func TestTopologyErrorsNameTheirLine(t *testing.T) {
	const head = "exchanges:\n- name: events\nqueues:\n- name: bill.ing\n" // four lines
	refused(t, [][2]string{
		{head + "bindings:\n- queue: bill.ing\n  exchange: evnets", `:7: binding 1: exchange: there is no exchange "evnets" (did you mean "events"?)`},
		{head + "bindings:\n- exchange: events\n  queue: billing", `:7: binding 1: queue: there is no queue "billing" (did you mean "bill.ing"?)`},
		{head + "bindings:\n- exchange: events\n  to_exchange: gone", `:7: binding 1: to_exchange: there is no exchange "gone"`},
		{head + "bindings:\n- exchange: events\n  topic: a b", `:7: binding 1: topic: "a b" is not a topic name`},
		{head + "bindings:\n- exchange: events\n  topic: tarry.inbox", `:7: binding 1: topic: "tarry.inbox" is one of Kafka's or Tarry's own`},
		{head + "bindings:\n- exchange: events", `:6: binding 1: give just one of queue, topic and to_exchange`},
		{head + "  dead_letter:\n    exchange: gone", `:6: queue "bill.ing": dead_letter.exchange: there is no exchange "gone"`},
		{head + "  dead_letter:\n    queue: gone", `:6: queue "bill.ing": dead_letter.queue: there is no queue "gone"`},
		{head + "  topic: a/b", `:5: queue "bill.ing": topic: "a/b" is not a topic name`},
		{head + "- name: a b", `:5: queue "a b": name: "a b" is not a topic name`},
		{head + "- name: bill.ing", `:5: queue "bill.ing": name: there is already a queue`},
		{head + "- name: bill_ing", `:5: queue "bill_ing": topic: "bill_ing" collides with a topic of queue "bill.ing"`},
		{head + "- name: other\n  topic: bill.ing", `:6: queue "other": topic: "bill.ing" is also a topic of queue "bill.ing"`},
		{head + "- name: other\n  group: bill.ing", `:6: queue "other": group: "bill.ing" is also the group of queue "bill.ing"`},
		{head + "sources:\n- topic: a\n  exchange: gone", `:7: source "a": exchange: there is no exchange "gone"`},
		{"exchanges:\n- name: a\n  alternate: gone", `:3: exchange "a": alternate: there is no exchange "gone"`},
	})
}

func TestTheInboxMustTakeAQueuesAcknowledgements(t *testing.T) {
	const pushed = "queues:\n- name: sms\n  push: {url: 'http://127.0.0.1:8080'}\n"
	refused(t, [][2]string{
		{pushed + "inbox: {allow: [mail]}", `:3: queue "sms": push: inbox.allow leaves this queue out`},
		{"queues: [{name: sms}]\ninbox: {target: out}", `add allow: ["sms"]`},
		{"queues: [{name: sms}, {name: mail}]\nexchanges: [{name: events}]\ninbox: {exchange: events}", `add allow: ["sms", "mail"]`},
		{pushed + "  ack_timeout: 2m\nmax_delay: 1m", `:4: queue "sms": ack_timeout: 2m is longer than max_delay (1m)`},
		{pushed + "max_delay: 10s", `:2: queue "sms": the default ack_timeout of 30s is longer`},
	})
	for _, text := range []string{
		pushed + "inbox: {allow: ['s*']}",
		pushed + "inbox: {allow: [mail], target: sms}",
		pushed + "  ack_timeout: 1m\nmax_delay: 1m",
		"queues: [{name: sms}]\ninbox: {allow: [mail]}",
		"queues: [{name: sms}]\ninbox: {target: out, allow: []}",
		"queues: [{name: sms}, {name: wait, hold: true}]\ninbox: {target: sms}",
		"queues: [{name: wait, hold: true}]\nmax_delay: 1s",
	} {
		mustParse(t, text)
	}
}
