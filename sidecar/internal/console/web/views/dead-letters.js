import { get, list, Refusal } from "../api.js";
import { openDialog } from "../dialog.js";
import { fill, h, patch } from "../dom.js";
import { form, input, submit } from "../form.js";
import { clip, count, counted, dateTime, sentence } from "../format.js";
import { region } from "../live.js";
import { pager } from "../pager.js";
import { keyOf, payload } from "../payload.js";
import { now } from "../status.js";
import { changes } from "../token.js";
import { ago, badge, below, card, destination, empty, facts, historyLink, href, muted, notice, table } from "../widgets.js";
import { replay } from "./replay.js";

/** @typedef {{queue?: string, topic?: string, id?: string, error?: string, key?: string, group?: string}} Filter */

// Counting reads through a topic, so it is done for only so many queues.
const mostCounted = 30;

/** @type {import("../main.js").View["render"]} */
export function deadLetters({ queue, topic, id, error, key, group }, signal) {
  const filter = { queue, topic, id, error, key, group };
  const places = h("nav", { class: "places", "aria-label": "Where dead letters are" });
  let counting = new AbortController();
  const recount = () => {
    if (id) return; // its letters are listed, wherever they are
    counting.abort();
    counting = new AbortController();
    const either = AbortSignal.any([signal, counting.signal]);
    countPlaces(places, filter, either).catch((cause) => either.aborted || fill(places, muted(`Not counted. ${sentence(cause)}`)));
  };
  const changed = () => {
    content.refresh();
    recount();
  };
  /** @type {ReturnType<typeof region>} */
  const content = group || id
    ? pager(signal, (paging) => get("dead-letters", { ...filter, ...paging }, signal), (items) => letters(items, filter, changed))
    : region(signal, async () => groups(await get("dead-letters/groups", filter, signal), filter, changed));
  recount();

  /** @param {import("../form.js").Values} values */
  function search(values) {
    const address = href("dead-letters", values);
    if (address === location.hash) changed();
    else location.hash = address;
  }

  return [
    h("search", { class: "card" }, form(search, h("div", { class: "fields" },
      input("Id", { name: "id", value: id, placeholder: "In any queue" }),
      input("Error contains", { name: "error", value: error }),
      input("Key", { name: "key", value: key }),
      input("Queue", { name: "queue", value: queue }),
      input("Topic", { name: "topic", value: topic, placeholder: "Such as Spring's orders.DLT" }),
      h("div", { class: "buttons" }, submit("Search"))))),
    !id && places,
    card(group ? "Letters of one group" : id ? "Letters of one id" : "Grouped by reason and error", [
      group && h("a", { class: "button", href: href("dead-letters", { ...filter, group: undefined }) }, "All groups"),
      h("button", { ...changes, onclick: () => replay(filter, changed) }, group ? "Replay group" : "Replay all"),
    ], content.element),
  ];
}

/**
 * Links to the deployment's own letters and to each queue's, with how many match the search.
 * @param {HTMLElement} element
 * @param {Filter} filter
 * @param {AbortSignal} signal
 */
async function countPlaces(element, { queue: chosen = "", topic, error, key }, signal) {
  const queues = (await list("queues", signal)).map((q) => q.name);
  const names = ["", ...queues.slice(0, mostCounted)];
  /** @type {Map<string, number | undefined>} */
  const totals = new Map();
  const draw = () => patch(element,
    names.map((queue) => {
      const total = totals.get(queue);
      return h("a", { href: href("dead-letters", { queue, error, key }), "aria-current": !topic && queue === chosen && "true" },
        queue || "Deployment", " ", total === undefined ? badge(totals.has(queue) ? "?" : "…") : badge(count(total), total ? "bad" : undefined));
    }),
    queues.length > mostCounted && muted(`and ${counted(queues.length - mostCounted, "more queue")}; search for one by name`));
  draw();
  for (const queue of names) {
    try {
      /** @type {V1.DeadLetterCounts} */
      const { total } = await get("dead-letters/counts", { queue, error, key }, signal);
      totals.set(queue, total);
    } catch (cause) {
      if (!(cause instanceof Refusal)) throw cause;
      totals.set(queue, undefined); // following its link shows why
    }
    draw();
  }
}

/**
 * @param {V1.Forwarding} to
 * @param {Filter} filter
 */
function forwarding({ exchange, queues = [], topics }, filter) {
  /** @type {(names: string[], address: (name: string) => string) => import("../dom.js").Leaf[]} */
  const links = (names, address) => names.flatMap((name, i) => [i > 0 && ", ", h("a", { href: address(name) }, name)]);
  return notice("warn",
    h("p", {}, `This queue forwards its dead letters${exchange ? ` through exchange ${exchange}` : ""}, so they were looked for in `,
      links(topics, (topic) => href("dead-letters", { ...filter, topic })), "."),
    queues.length > 0 && h("p", {}, "Some may still be pending for ", links(queues, (queue) => href("messages", { queue })),
      ", or be dead letters of ", links(queues, (queue) => href("dead-letters", { queue })), "."));
}

/** @param {Filter} filter */
function none({ queue, topic, error, key }) {
  const whose = topic ?? queue ?? "the deployment's own topic";
  return empty("good", error || key ? `No dead letter in ${whose} matches` : `No dead letters in ${whose}`,
    "Each queue keeps its own, and the deployment has those of no queue. Letters that were replayed or purged are not listed.");
}

/**
 * @param {V1.DeadLetterGroups} answer
 * @param {Filter} filter
 * @param {() => void} changed
 */
function groups(answer, filter, changed) {
  const forwarded = answer.forwarding && forwarding(answer.forwarding, filter);
  if (!answer.groups.length) return [forwarded, none(filter)];
  return [
    forwarded,
    answer.truncated && notice("warn", `Some small groups of these ${count(answer.total)} letters are left out. Search to see them.`),
    table(answer.groups, (g) => g.id, [
      { title: "Letters", class: "number", cell: (g) => h("b", {}, count(g.count)) },
      { title: "Reason", class: "minor", cell: (g) => badge(g.reason, "bad") },
      { title: "Error", class: "wide", cell: (g) => h("a", { href: href("dead-letters", { ...filter, group: g.id }) }, clip(g.common, 240) || "No error was given") },
      { title: "First", class: "number minor", cell: (g) => ago(g.first, now()) },
      { title: "Last", class: "number minor", cell: (g) => ago(g.last, now()) },
      { title: "Actions", class: "actions", cell: (g) =>
        h("button", { ...changes, "aria-label": `Replay ${g.reason}: ${clip(g.common, 60)}`, onclick: () => replay({ ...filter, group: g.id }, changed, `${g.reason}: ${g.common}`) }, "Replay") },
    ]),
  ];
}

const position = (/** @type {V1.DeadLetter} */ letter) => `${letter.partition}/${letter.offset}`;

/**
 * @param {V1.DeadLetter[]} items
 * @param {Filter} filter
 * @param {() => void} changed
 */
function letters(items, filter, changed) {
  if (!items.length && filter.id) {
    return empty("good", "No dead letter with this id matches", h("a", { href: href("history", { id: filter.id }) }, "See what happened to it"));
  }
  if (!items.length) return empty("good", "No letters are left in this group");
  return table(items, (l) => `${l.topic}/${position(l)}`, [
    { title: "Died", cell: (l) => [ago(l.time, now()), below(dateTime(l.time))] },
    { title: "Id", class: "wide", cell: historyLink },
    { title: "Key", class: "wide minor", cell: (l) => l.missing === "record" ? badge("missing", "warn") : keyOf(l, 60) },
    { title: "Reason", class: "minor", cell: (l) => badge(l.reason, "bad") },
    { title: "Error", class: "wide", cell: (l) => clip(l.error, 240) },
    { title: "Actions", class: "actions", cell: (l) => h("button", { "aria-label": `Inspect ${position(l)}`, onclick: () => inspectLetter(l, changed) }, "Inspect") },
  ]);
}

/**
 * @param {V1.DeadLetter} letter
 * @param {() => void} changed
 */
export const replayLetter = (letter, changed) => replay({ topic: letter.topic, at: [position(letter)] }, changed);

/**
 * @param {V1.DeadLetter} letter
 * @param {() => void} changed
 */
export function inspectLetter(letter, changed) {
  const replayed = () => {
    dialog.close();
    changed();
  };
  const dialog = openDialog("Dead letter", { side: true },
    facts([
      ["Id", letter.id && h("code", {}, letter.id)],
      ["Reason", badge(letter.reason, "bad")],
      ["Error", letter.error],
      ["Died", [dateTime(letter.time), " ", muted(ago(letter.time, now()))]],
      ["Deaths", count(letter.deaths)],
      ["Was going to", destination(letter)],
      ["Key", letter.missing !== "record" && keyOf(letter)],
      ["Position", `${position(letter)} in ${letter.topic}`],
      ["Origin", letter.origin],
      ["Original", letter.original],
      ["History", (letter.id ?? letter.origin) && h("a", { href: href("history", { id: letter.id ?? letter.origin }) }, "What has happened to it")],
    ]),
    letter.missing && notice("warn", `Missing: the ${letter.missing}. ${sentence(letter.why_missing)}`),
    letter.missing !== "record" && payload(letter.value_bytes, () => get(`dead-letters/${position(letter)}`, { topic: letter.topic })),
    h("footer", changes, h("button", { onclick: () => replayLetter(letter, replayed) }, "Replay letter")));
}
