# What the Go, Java and Python clients must all do. README.md says how to read and add a case.

# Tarry's configuration. NAME is the deployment's name. The inbox takes 64 KiB.
tarry: |
  max_delay: 36500d
  sources: [{topic: NAME-later, target: NAME-out, allow: [NAME-replies], start: earliest}]
  exchanges: [{name: orders, type: topic}, {name: keyless, type: direct}]
  bindings:
    - {exchange: orders, queue: NAME-plain, key: "order.*.paid"}
    - {exchange: keyless, queue: NAME-plain, key: ""}
  queues:
    - {name: NAME-plain, partitions: 1, retry: &retry {attempts: 3, steps: [10ms]}, ack_timeout: 1h}
    - {name: NAME-gated, partitions: 1, retry: *retry, ack_timeout: 1h, order: key}
    - {name: NAME-json, partitions: 1, retry: *retry, ack_timeout: 1h}
    - {name: NAME-shared, partitions: 1, retry: *retry, ack_timeout: 1h, topic: NAME-events}
    - {name: NAME-lanes, partitions: 1, retry: *retry, ack_timeout: 1h, lanes: [{name: high, min_priority: 5}, {name: low}]}

cases:
  # When

  no time is now:
    - send: {target: NAME-out}
      writes: {tarry-target: NAME-out}
      arrives: [{in: NAME-out}]

  a delay:
    - send: {target: NAME-out, delay: 1.5s}
      writes: {tarry-target: NAME-out, tarry-delay: 1500}
      arrives: [{in: NAME-out, after: 1.5s}]

  a delay is rounded up:
    - send: {as: a, target: NAME-out, delay: 1us}
      writes: {tarry-target: NAME-out, tarry-delay: 1}
      arrives: [{in: NAME-out}]
    - send: {as: b, target: NAME-out, delay: 1001001us}
      writes: {tarry-target: NAME-out, tarry-delay: 1002}
      arrives: [{in: NAME-out, after: 1002ms}]

  a delay of zero or less is now:
    - send: {as: a, target: NAME-out, delay: 0s}
      writes: {tarry-target: NAME-out, tarry-delay: 0}
    - send: {as: b, target: NAME-out, delay: -1500us}
      writes: {tarry-target: NAME-out, tarry-delay: 0}
    - send: {as: c, target: NAME-out, delay: -25h}
      writes: {tarry-target: NAME-out, tarry-delay: 0}
      arrives: [{in: NAME-out}, {in: NAME-out}, {in: NAME-out}]

  a delay of years keeps its last microsecond:
    - send: {target: NAME-out, id: years, delay: 788400h1us}
      writes: {tarry-target: NAME-out, tarry-id: years, tarry-delay: 2838240000001}
      reply: {tarry-result: scheduled}
    - cancel: {id: years}
      reply: {tarry-result: cancelled}

  a time is written in UTC:
    - send: {target: NAME-out, id: zones, at: "2099-03-01T09:00:00+05:30"}
      writes: {tarry-target: NAME-out, tarry-id: zones, tarry-at: "2099-03-01T03:30:00.000Z"}
      reply: {tarry-result: scheduled, tarry-due: 4076019000000}
    - send: {as: b, target: NAME-out, id: zones, at: "2098-12-31T20:00:00.25-08:00"}
      writes: {tarry-target: NAME-out, tarry-id: zones, tarry-at: "2099-01-01T04:00:00.250Z"}
      reply: {tarry-result: scheduled, tarry-due: 4070923200250}
    - cancel: {id: zones}
      reply: {tarry-result: cancelled}

  a time is rounded up:
    - send: {target: NAME-out, id: rounded, at: "2099-03-01T03:30:00.000001Z"}
      writes: {tarry-target: NAME-out, tarry-id: rounded, tarry-at: "2099-03-01T03:30:00.001Z"}
      reply: {tarry-result: scheduled, tarry-due: 4076019000001}
    - reschedule: {id: rounded, at: "2098-12-31T23:59:59.999001Z"}
      writes: {tarry-op: reschedule, tarry-id: rounded, tarry-at: "2099-01-01T00:00:00.000Z"}
      reply: {tarry-result: rescheduled}
    - cancel: {id: rounded}
      reply: {tarry-result: cancelled}

  a time in the past is now:
    - send: {target: NAME-out, at: "2001-09-09T01:46:40Z"}
      writes: {tarry-target: NAME-out, tarry-at: "2001-09-09T01:46:40.000Z"}
      arrives: [{in: NAME-out}]

  a time with no zone is refused:
    - send: {target: NAME-out, at: "2001-09-09T01:46:40"}
      refused: true

  a window:
    - send: {target: NAME-out, id: window, at: "2099-03-01T03:30:00Z", window: "21:00-22:00", tz: Asia/Tokyo}
      writes: {tarry-target: NAME-out, tarry-id: window, tarry-at: "2099-03-01T03:30:00.000Z", tarry-window: "21:00-22:00", tarry-tz: Asia/Tokyo}
      reply: {tarry-result: scheduled}
    - cancel: {id: window}
      reply: {tarry-result: cancelled}

  a recurring message outlives being fired:
    - send: {target: NAME-out, id: leap, cron: "17 3 29 2 *", tz: Europe/Paris, catch_up: skip}
      writes: {tarry-target: NAME-out, tarry-id: leap, tarry-cron: "17 3 29 2 *", tarry-tz: Europe/Paris, tarry-catch-up: skip}
      reply: {tarry-result: scheduled}
    - reschedule: {id: leap, cron: "18 3 29 2 *", tz: Asia/Tokyo}
      writes: {tarry-op: reschedule, tarry-id: leap, tarry-cron: "18 3 29 2 *", tarry-tz: Asia/Tokyo}
      reply: {tarry-result: rescheduled}
    - fire: {id: leap}
      arrives: [{in: NAME-out, has: {tarry-origin-id: leap, tarry-occurrence: "*"}}]
    - cancel: {id: leap}
      reply: {tarry-result: cancelled}

  # What and where

  a null key and value stay null:
    - send: {target: NAME-out, id: nulls, key: null, value: null}
      writes: {tarry-target: NAME-out, tarry-id: nulls}
      arrives: [{in: NAME-out}]

  an empty key and value stay empty:
    - send: {target: NAME-out, key: "", value: ""}
      arrives: [{in: NAME-out}]

  bytes and own headers are sent as they are:
    - send:
        target: NAME-out
        key: &key <hex 00ff80>
        value: &value <hex c328000aff>
        headers: &headers [z: 1, a: 2, z: 3, empty: "", none: null, binary: <hex fffe00>, größe: "  groß ", Z: 4]
      writes: {tarry-target: NAME-out}
      arrives: [{in: NAME-out}]

  an option replaces the headers that contradict it:
    - send: {target: NAME-out, delay: 1ms, headers: [Tarry-At: noon, mine: 1, x-delay: 9, TARRY-DELAY: 1h, tarry-exchange: orders]}
      writes: {tarry-target: NAME-out, tarry-delay: 1}
      arrives: [{in: NAME-out}]

  an exchange:
    - send: {exchange: orders, routing_key: order.é.paid}
      writes: {tarry-exchange: orders, tarry-routing-key: order.é.paid}
      handled: [1]

  an empty routing key is not the record's key:
    - send: {exchange: keyless, routing_key: ""}
      writes: {tarry-exchange: keyless, tarry-routing-key: ""}
      handled: [1]

  a priority:
    - send: {as: a, target: NAME-out, priority: 255}
      writes: {tarry-target: NAME-out, tarry-priority: 255}
      arrives: [{in: NAME-out, has: {tarry-priority: 255}}]
    - send: {as: b, target: NAME-out, priority: 0}
      writes: {tarry-target: NAME-out, tarry-priority: 0}
      arrives: [{in: NAME-out}]

  a TTL is rounded up:
    - send: {target: NAME-out, ttl: 1h1us}
      writes: {tarry-target: NAME-out, tarry-ttl: 3600001}
      arrives: [{in: NAME-out, has: {tarry-expires: "*"}}]

  a repeat is skipped:
    - send: {as: a, target: NAME-out, dedupe_id: reçu-1}
      writes: {tarry-target: NAME-out, tarry-dedupe-id: reçu-1}
      arrives: [{in: NAME-out}]
    - send: {as: b, target: NAME-out, dedupe_id: reçu-1}
      reply: {tarry-result: duplicate}

  # By id

  cancel:
    - send: {target: NAME-out, id: 注文-é-🕰, delay: 30m}
      writes: {tarry-target: NAME-out, tarry-id: 注文-é-🕰, tarry-delay: 1800000}
      reply: {tarry-result: scheduled}
    - cancel: {id: 注文-é-🕰}
      writes: {tarry-op: cancel, tarry-id: 注文-é-🕰}
      reply: {tarry-result: cancelled}
    - cancel: {id: 注文-é-🕰}
      reply: {tarry-result: not-found}

  a cancel that comes first:
    - cancel: {id: early, remember: 1h1us}
      writes: {tarry-op: cancel, tarry-id: early, tarry-remember: 3600001}
      reply: {tarry-result: remembered}
    - send: {target: NAME-out, id: early}
      reply: {tarry-result: cancelled}

  reschedule:
    - send: {target: NAME-out, id: moved, delay: 1h}
      reply: {tarry-result: scheduled}
    - reschedule: {id: moved, delay: 999001us}
      writes: {tarry-op: reschedule, tarry-id: moved, tarry-delay: 1000}
      arrives: [{in: NAME-out, after: 1s, has: {tarry-origin-id: moved}}]

  fire:
    - send: {target: NAME-out, id: fired, delay: 1h}
      reply: {tarry-result: scheduled}
    - fire: {id: fired}
      writes: {tarry-op: fire, tarry-id: fired}
      arrives: [{in: NAME-out, has: {tarry-origin-id: fired}}]

  another source has its own target and ids:
    - send: {source: NAME-later, id: elsewhere, delay: 1h}
      writes: {tarry-id: elsewhere, tarry-delay: 3600000}
      reply: {tarry-result: scheduled}
    - cancel: {id: elsewhere}
      reply: {tarry-result: not-found}
    - reschedule: {source: NAME-later, id: elsewhere, delay: 2h}
      reply: {tarry-result: rescheduled}
    - fire: {source: NAME-later, id: elsewhere}
      arrives: [{in: NAME-out}]
    - cancel: {source: NAME-later, id: elsewhere}
      reply: {tarry-result: not-found}

  # In the application's transaction

  a committed transaction:
    - send: {target: NAME-out, delay: 1ms, transaction: commit}
      writes: {tarry-target: NAME-out, tarry-delay: 1}
      arrives: [{in: NAME-out}]

  an aborted send is not released:
    - send: {target: NAME-out, transaction: abort}
      writes: {tarry-target: NAME-out}

  an aborted cancel cancels nothing:
    - send: {target: NAME-out, id: kept, delay: 1h}
      reply: {tarry-result: scheduled}
    - cancel: {id: kept, transaction: abort}
      writes: {tarry-op: cancel, tarry-id: kept}
    - fire: {id: kept, transaction: commit}
      reply: {tarry-result: fired}
      arrives: [{in: NAME-out}]

  # Answers

  success writes nothing:
    - send: {target: NAME-plain}
      handled: [1]

  an exception is a nack with its text:
    - send: {target: NAME-plain, do: [{fail: "no paper: 100% {out}\nof it"}, {}]}
      handled: [1, 2]
      answers: {1: {tarry-op: nack, tarry-error: "*no paper: 100% {out}\nof it"}}
      arrives: [{in: NAME-plain, has: {tarry-attempt: 2, tarry-error: "*of it"}}]

  an exception with no text is a nack:
    - send: {target: NAME-plain, do: [{fail: ""}, {}]}
      handled: [1, 2]
      answers: {1: {tarry-op: nack}}

  # Whatever a client puts before the text, the limit falls inside a character of one of the two.
  a long error is cut between characters:
    - send: {target: NAME-plain, do: [{fail: <750 times 🕰>}, {fail: x<750 times 🕰>}, {}]}
      handled: [1, 2, 3]
      answers:
        1: {tarry-op: nack, tarry-error: "*<220 times 🕰>"}
        2: {tarry-op: nack, tarry-error: "*x<220 times 🕰>*"}

  retry after:
    - send: {target: NAME-plain, do: [{fail: busy, retry_after: 1500001us}, {}]}
      handled: [1, 2]
      answers: {1: {tarry-op: nack, tarry-error: "*busy", tarry-delay: 1501}}
      arrives: [{in: NAME-plain, after: 1501ms, has: {tarry-attempt: 2}}]

  retry after no time, and then after the backoff:
    - send: {target: NAME-plain, do: [{fail: busy, retry_after: 0s}, {fail: again}, {}]}
      handled: [1, 2, 3]
      answers: {1: {tarry-op: nack, tarry-delay: 0}, 2: {tarry-op: nack, tarry-error: "*again"}}

  a fatal error is a reject:
    - send: {target: NAME-plain, do: [{fail: no such café, fatal: true}]}
      handled: [1]
      answers: {1: {tarry-op: reject, tarry-error: "*no such café"}}
      arrives: [{in: NAME-plain.dlq, has: {tarry-death-reason: rejected, tarry-error: "*no such café"}}]

  the last attempt ends in a dead letter:
    - send: {target: NAME-plain, id: doomed, do: [{fail: one}, {fail: two}, {fail: three}]}
      handled: [1, 2, 3]
      answers: {1: {tarry-op: nack}, 2: {tarry-op: nack}, 3: {tarry-op: nack, tarry-error: "*three"}}
      arrives: [{in: NAME-plain.dlq, has: {tarry-death-reason: attempts, tarry-error: "*three", tarry-origin: NAME.inbox/*, tarry-origin-id: doomed}}]

  a value that cannot be decoded is rejected unhandled:
    - send: {target: NAME-json, key: *key, value: '{"n": <hex ff>', headers: *headers}
      answers: {1: {tarry-op: reject, tarry-error: "*"}}
      arrives: [{in: NAME-json.dlq, has: {tarry-death-reason: rejected}}]

  a decoded value goes back as it came:
    - send: {target: NAME-json, value: '{ "z":1.0,  "a":"\u00e9" } ', do: [{fail: oops}, {}]}
      handled: [1, 2]
      answers: {1: {tarry-op: nack}}

  bytes survive a retry and a death:
    - send: {target: NAME-plain, key: *key, value: *value, headers: *headers, do: [{fail: oops}, {fail: oops, fatal: true}]}
      handled: [1, 2]
      answers: {1: {tarry-op: nack}, 2: {tarry-op: reject}}
      arrives: [{in: NAME-plain.dlq}]

  bytes survive a handler that changes them:
    - send: {target: NAME-plain, key: *key, value: *value, headers: *headers, do: [{fail: oops, mutate: true}, {fail: oops, fatal: true, mutate: true}]}
      handled: [1, 2]
      answers: {1: {tarry-op: nack}, 2: {tarry-op: reject}}
      arrives: [{in: NAME-plain.dlq}]

  null survives a retry:
    - send: {target: NAME-plain, key: null, value: null, do: &once [{fail: oops}, {}]}
      handled: [1, 2]
      answers: {1: {tarry-op: nack}}

  empty survives a retry:
    - send: {target: NAME-plain, key: "", value: "", do: *once}
      handled: [1, 2]
      answers: {1: {tarry-op: nack}}

  a retry keeps its expiry:
    - produce: {topic: NAME-plain, headers: [tarry-expires: 4076019000000], do: *once}
      handled: [1, 2]
      answers: {1: {tarry-op: nack, tarry-expires: 4076019000000}}

  an expired message is nacked unhandled:
    - produce: {topic: NAME-plain, headers: [tarry-expires: 1000000000000]}
      answers: {1: {tarry-op: nack, tarry-error: null}}
      arrives: [{in: NAME-plain.dlq, has: {tarry-death-reason: expired}}]

  an aborted record is not seen:
    - produce: {as: a, topic: NAME-plain, transaction: abort}
    - produce: {as: b, topic: NAME-plain, transaction: commit}
      handled: [b1]

  # Records that did not come through Tarry

  a record produced straight to the topic gets an origin:
    - produce: {topic: NAME-plain, do: [{fail: oops}]}
      handled: [1, 2, 3]
      answers: {1: {tarry-op: nack, tarry-origin: NAME-plain/0/*}, 2: {tarry-op: nack}, 3: {tarry-op: nack}}
      arrives: [{in: NAME-plain.dlq, has: {tarry-death-reason: attempts, tarry-origin: NAME-plain/0/*}}]

  its timing and addressing headers are not obeyed:
    - produce:
        topic: NAME-plain
        headers:
          [tarry-delay: 1h, Tarry-At: noon, x-delay: 9, tarry-cron: "@daily", tarry-window: never, tarry-ttl: 0, mine: 1, TARRY-TARGET: NAME-out,
           tarry-exchange: orders, tarry-key: other, tarry-reply-to: NAME-out, tarry-op: cancel, tarry-id: x, tarry-dedupe-id: x,
           tarry-receipt: x, tarry-record: omitted, tarry-bogus: 1, tarry_delay: 1h]
        do: *once
      handled: [1, 2]
      answers: {1: {tarry-op: nack, tarry-at: null, tarry-target: null, tarry-id: null, tarry-bogus: null}}

  junk in the headers that Tarry adds does not stop a retry:
    - produce:
        topic: NAME-plain
        headers:
          [tarry-attempt: -1, Tarry-Expires: soon, tarry-priority: 256, tarry-gate: open, tarry-origin: "", tarry-due: null,
           tarry-error: <hex ff>, tarry-occurrence: often, tarry-hops: many, tarry-death-count: none]
        do: *once
      handled: [1, 2]
      answers: {1: {tarry-op: nack, tarry-error: "*oops", tarry-origin: NAME-plain/0/*, tarry-attempt: null, tarry-expires: null, tarry-priority: null}}

  an origin that names no record is kept:
    - produce: {topic: NAME-plain, headers: [tarry-origin: nowhere, tarry-attempt: 2], do: [{fail: oops}]}
      handled: [2, 3]
      answers: {2: {tarry-op: nack}, 3: {tarry-op: nack}}
      arrives: [{in: NAME-plain.dlq, has: {tarry-death-reason: attempts}}]

  a copy of another queue's record is this queue's:
    - produce: {topic: NAME-plain, headers: [tarry-queue: NAME-gated, tarry-gate: gate:0.1.1.1z141z3], do: *once}
      handled: [1, 2]
      answers: {1: {tarry-op: nack, tarry-gate: null}}

  # Shared topics and lanes

  a shared topic's retries come on the queue's own:
    - produce: {topic: NAME-events, do: [{fail: one}, {fail: two}, {}]}
      handled: [1, 2, 3]
      answers: {1: {tarry-op: nack}, 2: {tarry-op: nack}}
      arrives: [{in: NAME-shared.retry, has: {tarry-attempt: 2}}, {in: NAME-shared.retry, has: {tarry-attempt: 3}}]

  another queue's record on a shared topic is skipped:
    - produce: {as: a, topic: NAME-events, headers: [tarry-queue: NAME-shared]}
      handled: [a1]
    - produce: {as: b, topic: NAME-events, headers: [Tarry-Queue: another, tarry-expires: 1000000000000], do: [{fail: oops}]}

  a retry keeps its lane:
    - send: {as: a, target: NAME-lanes, priority: 7, do: *once}
      handled: [a1, a2]
      answers: {a1: {tarry-op: nack, tarry-priority: 7}}
      arrives: [{in: NAME-lanes.high, has: {tarry-attempt: 2}}]
    - send: {as: b, target: NAME-lanes, do: *once}
      handled: [b1, b2]
      answers: {b1: {tarry-op: nack}}
      arrives: [{in: NAME-lanes.low, has: {tarry-attempt: 2}}]

  # Gates

  success at a gate is an ack, whatever the handler changes:
    - send: {target: NAME-gated, do: [{mutate: true}]}
      handled: [1]
      answers: {1: {tarry-op: ack}}

  a key keeps its order through retries and a death:
    - send: {as: a, target: NAME-gated, key: ada, do: [{fail: busy, retry_after: 1s}, {fail: oops}, {}]}
    - send: {as: b, target: NAME-gated, key: ada, value: *value, headers: *headers, do: [{fail: never, fatal: true}]}
    - send: {as: c, target: NAME-gated, key: ada}
      handled: [a1, a2, a3, b1, c1]
      answers:
        a1: {tarry-op: nack, tarry-error: "*busy", tarry-delay: 1000}
        a2: {tarry-op: nack, tarry-error: "*oops"}
        a3: {tarry-op: ack}
        b1: {tarry-op: reject}
        c1: {tarry-op: ack}
      arrives: [{in: NAME-gated.dlq, has: {tarry-death-reason: rejected, tarry-error: "*never"}}]

  a record produced straight to a gated queue's topic needs no ack:
    - produce: {topic: NAME-gated}
      handled: [1]

  # When the inbox does not take the answer

  a message too large for the inbox becomes a dead letter:
    - produce: {as: a, topic: NAME-plain, value: <100000 random bytes>, headers: *headers, do: [{fail: oops}]}
      handled: [a1]
      arrives:
        - in: NAME-plain.dlq
          has: {tarry-death-reason: undeliverable, tarry-death-queue: NAME-plain, tarry-death-count: 1, tarry-death-time: "*", tarry-origin: NAME-plain/0/*, tarry-error: "*oops"}
    - produce: {as: b, topic: NAME-plain, value: <100000 random bytes>, do: [{fail: never, fatal: true}]}
      handled: [b1]
      arrives: [{in: NAME-plain.dlq, has: {tarry-death-reason: rejected, tarry-error: "*never"}}]

  nothing is committed until the inbox has the answer:
    - send: {as: a, target: NAME-gated, key: null, id: refused, delay: 1h}
      reply: {tarry-result: scheduled}
    - inbox: refuses
    - fire: {id: refused}
      handled: [a1]
    - produce: {as: b, topic: NAME-plain, key: null, do: *once}
      handled: [b1]
    - uncommitted: 2s
    - inbox: accepts
      handled: [b2]
      answers: {a1: {tarry-op: ack}, b1: {tarry-op: nack}}
