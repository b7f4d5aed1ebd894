# Converted from RabbitMQ's definitions of vhost "shop".
# changed: queue "mail:eu out": is now "mail-eu-out", for producers and consumers too: its name is illegal, too long or reserved as a topic's
# changed: queue "audit_eu": is now "audit_eu-2", for producers and consumers too: Kafka does not tell . from _, so its name is taken
# check: queue "audit.eu", queue "billing", queue "audit_eu" (3 in all): with a TTL and a dead-letter exchange it may be a wait queue, which an export cannot tell. If nothing consumes it, name it with --hold: otherwise its messages stay on its topic and are not dead-lettered
# skipped: queue "audit.eu", queue "audit_eu" (2 in all): the policy's ha-mode: Kafka replicates topics; set kafka.replication_factor
# changed: queue "billing", queue "sms" (2 in all): when it is full the newest message is dead-lettered; in RabbitMQ it is the oldest
# changed: queue "mail:eu out": when it is full the newest message is dead-lettered, and the produce still succeeds
# changed: queue "mail:eu out", queue "sms" (2 in all): its dead letters go to the topic <queue>.dlq; RabbitMQ drops them
# skipped: queue "mail:eu out": x-delivery-limit: set retry.attempts, which includes the first delivery and is 5 by default
# changed: queue "sms": x-max-priority becomes 11 lanes, the topics <queue>.p0 to <queue>.p10. Producers set tarry-priority; the Go client, push and pull take the highest first, and other consumers must choose for themselves
# skipped: queue "billing.failed": x-queue-mode: not needed, as Kafka keeps every topic on disk
# skipped: queue "orphan": its dead-letter exchange "gone" is not in the export; if it is internal, which RabbitMQ leaves out, add --exchange "gone=TYPE"
# changed: binding from "audit" to "audit.eu": Kafka's headers have no types, so producers must send header "level" as the text "3"
# changed: binding from "audit" to "audit_eu": Kafka's headers have no types, so producers must send header "urgent" as the text "true"
# changed: all exchanges: an unroutable message becomes a dead letter; set unroutable: drop to discard it as RabbitMQ does

exchanges:
  - {name: leftovers, type: fanout}
  - {name: events, type: topic, alternate: leftovers}
  - {name: dead, type: direct, alternate: leftovers}
  - {name: audit, type: headers, alternate: leftovers}
  - {name: amq.direct, type: direct}
  - {name: amq.topic, type: topic}

queues:
  - {name: wait.20s, ttl: 20s, hold: true, dead_letter: {queue: billing}}
  - {name: audit.eu, ttl: 1m, dead_letter: {exchange: dead}}
  - {name: billing, ttl: 1d, max_length: 100000, dead_letter: {exchange: dead, routing_key: billing}}
  - {name: unrouted}
  - {name: mail-eu-out, max_length: 500}
  - {name: sms, max_length: 1000, lanes: [{name: p10, min_priority: 10}, {name: p9, min_priority: 9}, {name: p8, min_priority: 8}, {name: p7, min_priority: 7}, {name: p6, min_priority: 6}, {name: p5, min_priority: 5}, {name: p4, min_priority: 4}, {name: p3, min_priority: 3}, {name: p2, min_priority: 2}, {name: p1, min_priority: 1}, {name: p0}]}
  - {name: billing.failed}
  - {name: orphan}
  - {name: audit_eu-2, ttl: 5s, dead_letter: {exchange: dead}}

bindings:
  - {exchange: amq.direct, queue: mail-eu-out, key: "$${price}"}
  - {exchange: amq.topic, queue: sms, key: "sms.#"}
  - {exchange: audit, queue: audit.eu, headers: {level: "3", region: eu}}
  - {exchange: audit, queue: audit_eu-2, match: any, headers: {region: eu, urgent: "true"}}
  - {exchange: dead, queue: billing.failed, key: billing}
  - {exchange: events, queue: billing, key: "order.*.paid"}
  - {exchange: events, to_exchange: audit, key: "user.#"}
  - {exchange: leftovers, queue: unrouted}
