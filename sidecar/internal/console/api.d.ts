// The parts of /v1's bodies that the console reads. They follow internal/apitypes; times are RFC 3339.
declare namespace V1 {
  interface Page<T> { items: T[]; next?: string; missing?: string[] }
  interface Problem { title?: string; detail?: string; errors?: { message: string; location?: string }[] }

  interface Totals { read: number; released: number; dead_letters: number; dropped: number }
  interface Lateness { count: number; p50_ms: number; p99_ms: number; max_ms: number }
  interface Hold { queue?: string; topic?: string; exchange?: string; cause: string; count: number; oldest_ms: number; opens?: string }
  interface HeldTime extends Lateness { held_by: string[] }
  interface Status {
    incomplete?: string; lag_incomplete?: boolean; instances_incomplete?: boolean
    held: Hold[]; held_times: HeldTime[]
    name: string; time: string; clock_ahead_ms?: number; pending: number; overdue_ms: number; lag: number; lateness: Lateness
    instances: Instance[]; shards: Shard[]; links: Link[]; problems: string[]
    problem_details?: { kind: string; remedy: string }[]
  }
  interface Link {
    name: string; kind: string; from: string; to: string; state: "starting" | "running" | "failing" | "unknown"
    lag: number; moved: number; last_error?: string; last_error_at?: string
  }
  interface Instance {
    id: string; host: string; state: "ready" | "starting" | "silent"; version?: string; started?: string
    shards: number; warming?: number; standby?: number
    pending: number; totals: Totals; disk_free_bytes: number; clock_skew_ms: number
  }
  interface Shard {
    source: string; partition: number; state: "active" | "restoring" | "unknown"; instance?: string
    pending: number; next_due?: string; lag: number; lag_unknown?: boolean; restored: number
  }
  interface Forecast { time: string; spans: { label: string; until?: string; count: number }[]; missing?: string[] }

  interface Keyed { key?: string | null; key_base64?: string }
  interface Valued { value?: string | null; value_base64?: string }
  interface Message extends Keyed, Valued { headers?: (Valued & { name?: string; name_base64?: string })[] }
  interface Published { messages: { topic: string; partition: number; offset: number }[]; routes?: Route[] }
  interface Outcome { waits?: string[] }

  interface Pending extends Keyed {
    ref: string; due: string; source: string; partition: number; id?: string; id_source?: string; sent_to?: string; named: boolean
    state: "scheduled" | "recurring" | "queued" | "gated" | "unread" | "leased" | "retrying" | "blocked"
    target?: string; exchange?: string; routing_key?: string; priority: number; attempt?: number
    cron?: string; tz?: string; expires?: string; origin: string; value_bytes: number
  }
  interface PendingRecord extends Pending { message: Message }
  interface HistoryEvent { time: string; kind: string; text: string; source?: string }
  interface History { events: HistoryEvent[]; earlier?: string; since?: string; off?: boolean; incomplete?: string; summary?: string }

  interface Standing { origin: "file" | "declared"; problem?: string }
  interface Exchange extends Standing { name: string; type: string; alternate?: string }
  interface Binding {
    exchange: string; queue?: string; topic?: string; to_exchange?: string
    key?: string; match?: string; headers?: Record<string, string>
  }
  interface Lane { name: string; min_priority?: number; weight?: number; window?: string }
  interface Queue extends Standing {
    name: string; renamed_from?: string[]; topic?: string; group?: string; share_group?: boolean; paused?: boolean; hold?: boolean; lanes?: Lane[]
    delay?: string; ttl?: string; max_length?: number; ack_timeout?: string; window?: string; rate?: string
    order?: string; on_dead?: string; in_flight?: number; per_key?: { header?: string; in_flight?: number; rate?: string }
    retry?: { attempts?: number; initial?: string; factor?: number; max?: string; steps?: string[] }
    dead_letter?: { topic?: string; exchange?: string; queue?: string }
  }
  interface Backlog {
    queue: string; share_group?: boolean; consumers: number; lag: number; at_gate?: number; estimated?: boolean; problem?: string
    topics: { lane?: string; topic: string; lag: number }[]
  }
  interface GateKey extends Keyed {
    kind: "order" | "per_key"; ref: string; truncated?: boolean; waiting: number; out: number; since: string
    waits_for: "unread" | "consumer" | "retry" | "dead_letter" | "key_in_flight" | "key_rate" | "per_key" | "in_flight" | "pause" | "turn"
    until?: string; origin?: string; attempt?: number; error?: string
  }
  interface GateKeys { time: string; total: number; items: GateKey[] }
  interface Skipped { result: "freed" | "dead_lettered" }
  interface Route {
    routing_key?: string; warnings?: string[];
    destinations: { queue?: string; topic?: string }[]; drop?: boolean; unroutable?: string
    hops?: { exchange: string; type: string; matched?: Binding[]; alternate?: string }[]
  }

  interface DeadLetter extends Keyed {
    topic: string; id?: string; partition: number; offset: number; reason: string; error: string; deaths: number; time: string
    origin?: string; target?: string; queue?: string; exchange?: string; routing_key?: string | null; value_bytes: number
    original?: string; missing?: "headers" | "record"; why_missing?: string
  }
  interface DeadLetterGroup { id: string; reason: string; error: string; common: string; count: number; first: string; last: string }
  interface DeadLetterGroups { total: number; truncated: boolean; groups: DeadLetterGroup[]; forwarding?: Forwarding }
  interface Forwarding { exchange?: string; queues?: string[]; topics: string[] }
  interface DeadLetterCounts { total: number }
  interface BulkProgress {
    waits?: string[];
    finished: boolean; error?: string; done: number; at_least?: boolean; scanned: number; total: number
    left_alone?: { why: string; count: number }[]
  }
  interface Progress {
    warnings?: string[];
    finished: boolean; error?: string; done: number; skipped: number; scanned: number; total: number
    skips?: { topic?: string; at: string; why: string }[]
  }
}
