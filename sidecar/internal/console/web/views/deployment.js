// The overview's tables.

import { h } from "../dom.js";
import { bytes, count, counted, duration, lowerBound } from "../format.js";
import { ago, badge, below, card, href, muted, table } from "../widgets.js";

const mostShards = 200;

/** @param {V1.Status} status */
export function instances(status) {
  /** @type {(cell: (instance: V1.Instance) => string) => (instance: V1.Instance) => import("../dom.js").Child} */
  const known = (cell) => (instance) => instance.state === "silent" ? muted("–") : cell(instance);
  const states = { ready: () => badge("ready", "good"), starting: () => badge("starting", "info"), silent: () => badge("did not answer", "bad") };
  // An instance that Kafka does not answer gives its shards up, and then counts nothing.
  const partial = (/** @type {V1.Instance} */ i) =>
    status.incomplete && !i.pending || status.shards.some((s) => s.instance === i.id && s.state !== "active");
  return card("Instances", lowerBound(status.instances_incomplete, status.instances.length, (n) => counted(n, "instance")), table(status.instances, (i) => i.id, [
    { title: "Instance", class: "wide", cell: (i) => [i.host, below(i.id)] },
    { title: "State", cell: (i) => states[i.state]() },
    { title: "Version", class: "minor", cell: known((i) => i.version ?? "–") },
    { title: "Up for", class: "number minor", cell: known((i) => duration(i.started ? Date.parse(status.time) - (status.clock_ahead_ms ?? 0) - Date.parse(i.started) : 0)) },
    { title: "Shards", class: "number minor", cell: known((i) => count(i.shards)) },
    { title: "Pending", class: "number", cell: known((i) => lowerBound(partial(i), i.pending)) },
    { title: "Free disk", class: "number minor", cell: known((i) => bytes(i.disk_free_bytes)) },
    { title: "Clock skew", class: "number minor", cell: known((i) => (i.clock_skew_ms < 0 ? "−" : "") + duration(Math.abs(i.clock_skew_ms))) },
  ]));
}

/** @param {V1.Status} status */
export function links(status) {
  if (!status.links.length) return undefined;
  const tones = /** @type {const} */ ({ running: "good", starting: "info", failing: "bad", unknown: "bad" });
  const running = status.links.filter((l) => l.state === "running").length;
  return card("Links", `${count(running)} of ${count(status.links.length)} running`, table(status.links, (l) => l.name, [
    { title: "Link", class: "wide", cell: (l) => [l.name, below(`${l.kind.replace("-", " ")}: ${l.from} → ${l.to}`)] },
    { title: "State", cell: (l) => badge(l.state, tones[l.state]) },
    { title: "Last error", class: "wide minor", cell: (l) => l.last_error_at ? [ago(l.last_error_at, Date.parse(status.time)), below(l.last_error ?? "")] : muted("–") },
    { title: "Lag", class: "number", cell: (l) => lowerBound(l.state !== "running", l.lag) },
    { title: "Moved", class: "number minor", cell: (l) => l.state === "unknown" ? muted("–") : count(l.moved) },
  ]));
}

/** Those that are not active come first. @param {V1.Status} status */
export function shards(status) {
  const rows = status.shards.toSorted((a, b) => Number(a.state === "active") - Number(b.state === "active"));
  const active = rows.filter((s) => s.state === "active").length;
  const cut = rows.length > mostShards ? `; the first ${mostShards} are shown` : "";
  const name = (/** @type {V1.Shard} */ s) => `${s.source}/${s.partition}`;
  return card("Shards", `${count(active)} of ${count(rows.length)} active${cut}`, table(rows.slice(0, mostShards), name, [
    { title: "Source and partition", class: "wide", cell: (s) => h("a", { href: href("messages", { source: s.source }) }, name(s)) },
    { title: "State", cell: shardState },
    { title: "Instance", class: "minor", cell: (s) => s.instance ?? muted("–") },
    { title: "Next due", class: "number minor", cell: (s) => s.next_due ? ago(s.next_due, Date.parse(status.time)) : muted("–") },
    { title: "Pending", class: "number", cell: (s) => s.state === "active" ? count(s.pending) : muted("unknown") },
    { title: "Lag", class: "number minor", cell: (s) => s.state === "active" && !s.lag_unknown ? count(s.lag) : muted("unknown") },
  ]));
}

/** @param {V1.Shard} shard */
function shardState({ state, restored }) {
  if (state !== "restoring") return badge(state, state === "active" ? "good" : "bad");
  return [badge(`restoring ${Math.floor(100 * restored)}%`, "info"), " ", h("progress", { value: restored, "aria-label": "Restored" })];
}
