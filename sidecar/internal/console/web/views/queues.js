import { list, post } from "../api.js";
import { dismiss, openDialog, toast } from "../dialog.js";
import { h } from "../dom.js";
import { finder, form, submit } from "../form.js";
import { count, counted, lowerBound, sentence } from "../format.js";
import { region } from "../live.js";
import { changes } from "../token.js";
import { watched } from "../status.js";
import { badge, below, card, empty, facts, href, muted, notice, table } from "../widgets.js";
import { hasKeys, keys } from "./keys.js";

const mostQueues = 200;

/** @type {import("../main.js").View["render"]} */
export function queues(query, signal) {
  if (query.keys) return keys(query, signal);
  let wanted = "";
  /** @type {[V1.Queue[], V1.Backlog[] | string] | undefined} In place of the backlogs there may be why they are not known. */
  let latest;
  /** @type {ReturnType<typeof region>} */
  const live = region(signal, async () => {
    latest = undefined;
    latest = await Promise.all([list("queues", signal), list("backlogs", signal).catch(sentence)]);
    return draw(...latest);
  }, 3000);

  /**
   * @param {V1.Queue[]} all
   * @param {V1.Backlog[] | string} backlogs
   */
  function draw(all, backlogs) {
    if (!all.length) {
      return empty("queues", "There are no queues", "A queue gives a topic acks, retries, lanes and dead letters. Add one to the configuration file:",
        h("pre", {}, "queues:\n  - name: billing\n    retry: {attempts: 5}"));
    }
    const found = all.filter((q) => q.name.toLowerCase().includes(wanted));
    if (!found.length) return empty("queues", "No queue has that in its name");
    const unknown = typeof backlogs === "string";
    return [
      h("div", {},
        unknown && notice("warn", `Lag and consumers are not known. ${backlogs}`),
        found.length > mostQueues && notice("warn", `These are the first ${mostQueues} of ${count(found.length)}. Find the others by name.`)),
      rows(found.slice(0, mostQueues), new Map(unknown ? [] : backlogs.map((b) => [b.queue, b])), live.refresh),
    ];
  }

  const find = finder((text) => {
    wanted = text;
    if (latest) live.show(draw(...latest));
  });
  return card("All queues", find, live.element);
}

/**
 * @param {V1.Queue[]} shown
 * @param {Map<string, V1.Backlog>} backlogs
 * @param {() => void} changed
 */
function rows(shown, backlogs, changed) {
  const longest = Math.max(10, ...[...backlogs.values()].map((b) => b.lag));
  /** @type {(cell: (b: V1.Backlog) => import("../dom.js").Child) => (q: V1.Queue) => import("../dom.js").Child} */
  const measured = (cell) => (q) => {
    const backlog = backlogs.get(q.name);
    if (q.hold) return muted("–");
    return backlog && !backlog.problem ? cell(backlog) : muted("unknown");
  };
  return table(shown, (q) => q.name, [
    { title: "Queue", class: "wide", cell: (q) => [
      h("button", { class: "link", onclick: () => describe({ ...q, share_group: q.share_group || backlogs.get(q.name)?.share_group }) }, q.name), below(q.problem ?? backlogs.get(q.name)?.problem ?? policy(q))] },
    { title: "State", cell: (q) => state(q, backlogs.get(q.name)) },
    { title: "Consumers", class: "number minor", cell: measured((b) => count(b.consumers)) },
    { title: "Lag", class: "number", cell: measured((b) => (b.estimated ? "about " : "") + count(b.lag)) },
    { title: "Lag by lane", class: "minor", cell: measured((b) => h("div", { class: "lanes" }, b.topics.flatMap(({ lane, topic, lag }) => [
      muted(lane ?? (b.topics.length > 1 ? topic : "all")),
      h("progress", { value: lag, max: longest, "aria-label": `Lag of ${topic}` }),
      h("span", {}, count(lag)),
    ]), b.at_gate ? [
      muted("at the gate"), h("progress", { value: b.at_gate, max: longest, "aria-label": `At the gate of ${b.queue}` }), h("span", {}, count(b.at_gate)),
    ] : [])) },
    { title: "Actions", class: "actions", cell: (q) => !q.hold && [
      hasKeys(q) && h("a", { class: "button", "aria-label": `Keys of ${q.name}`, href: href("queues", { keys: q.name }) }, "Keys"), " ",
      h("button", { ...changes, "aria-label": `${q.paused ? "Resume" : "Pause"} ${q.name}`, onclick: () => toggle(q, changed) }, q.paused ? "Resume" : "Pause")] },
  ]);
}

/**
 * @param {V1.Queue} q
 * @param {V1.Backlog | undefined} backlog
 */
function state(q, backlog) {
  if (q.problem) return badge("broken", "bad");
  if (q.paused) return [badge("paused", "warn"), below(heldBy(q))];
  if (q.hold) return badge("holds", "info");
  if (!backlog || backlog.problem) return badge("unknown");
  return backlog.lag && !backlog.consumers ? badge("no consumer", "warn") : badge("active", "good");
}

/** @param {V1.Queue} q */
function heldBy(q) {
  const { status, error } = watched;
  const n = status?.held.reduce((sum, hold) => sum + (hold.queue === q.name ? hold.count : 0), 0) ?? 0;
  if (!status || error !== undefined || status.incomplete && !n) return "holds an unknown number";
  return `holds ${lowerBound(status.incomplete, n, (held) => counted(held, "due message"))}`;
}

/** @param {V1.Queue} q */
function policy({ retry, rate, window, ttl, delay, order, in_flight, per_key }) {
  const parts = [
    retry?.attempts && counted(retry.attempts, "attempt"), delay && `delay ${delay}`, ttl && `TTL ${ttl}`, rate, window,
    order === "key" && "order by key", in_flight && `${count(in_flight)} in flight`, per_key && `turns by ${per_key.header ?? "key"}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/**
 * @param {V1.Queue} q
 * @param {() => void} changed
 */
function toggle(q, changed) {
  const [verb, done, effect] = q.paused
    ? ["Resume", "Resumed", "will release the messages that fell due while it was paused."]
    : ["Pause", "Paused", "will release nothing, on any instance, until it is resumed. Consumers can still read what it has released."];
  const dialog = openDialog(`${verb} queue`, {}, form(async () => {
    await post(`queues/${encodeURIComponent(q.name)}/${verb.toLowerCase()}`);
    dialog.close();
    toast(`${done} ${q.name}`);
    changed();
  }, h("p", {}, h("code", {}, q.name), ` ${effect}`), h("footer", {}, dismiss("Back", { autofocus: true }), submit(verb))));
}

/** @param {V1.Queue} q */
function describe(q) {
  const { retry, per_key: each, dead_letter: dead = {} } = q;
  const lane = (/** @type {V1.Lane} */ l) => h("div", {}, l.name, " ",
    muted([`priority ${l.min_priority ?? 0} and up`, l.weight && `weight ${l.weight}`, l.window && `window ${l.window}`].filter(Boolean).join(", ")));
  openDialog(q.name, { side: true },
    facts([
      ["Defined", q.origin === "file" ? "in the configuration file" : "through the API"],
      ["Topic", !q.lanes && q.topic],
      ["Lanes", q.lanes?.map(lane)],
      [q.share_group ? "Share group" : "Group", q.group],
      ["Attempts", retry?.attempts?.toString()],
      ["Backoff", retry && (retry.steps?.join(", ") ?? `${retry.initial}, times ${retry.factor} up to ${retry.max}`)],
      ["Ack timeout", q.ack_timeout],
      ["Delay", q.delay],
      ["TTL", q.ttl],
      ["Max length", q.max_length?.toString()],
      ["Window", q.window],
      ["Rate", q.rate],
      ["Order", q.order === "key" && (q.on_dead === "hold" ? "by key; a dead letter holds its key" : "by key")],
      ["In flight", q.in_flight?.toString()],
      ["Per key", each && [each.header ? `header ${each.header}` : "record key", each.in_flight && `${each.in_flight} in flight`, each.rate].filter(Boolean).join(", ")],
      ["Dead letters", dead.exchange ? `exchange ${dead.exchange}` : dead.queue ? `queue ${dead.queue}` : dead.topic],
    ]),
    h("footer", {},
      h("a", { class: "button", href: href("messages", { target: q.name }) }, "Pending messages"),
      h("a", { class: "button", href: href("dead-letters", { queue: q.name }) }, "Dead letters"),
      h("a", { ...changes, class: "button", href: href("send", { target: q.name }) }, "Send to it")));
}
