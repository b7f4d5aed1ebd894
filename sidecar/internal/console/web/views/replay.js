// Replays dead letters in two steps: a dry run that says what would happen, then the run itself.

import { follow } from "../api.js";
import { dismiss, openDialog, toast, whileOpen } from "../dialog.js";
import { fill, h } from "../dom.js";
import { checkedForm, input } from "../form.js";
import { clip, count, counted, sentence } from "../format.js";
import { facts, notice } from "../widgets.js";

/**
 * @param {import("./dead-letters.js").Filter & {at?: string[]}} filter
 * @param {() => void} changed Called on closing, if anything may have been sent.
 * @param {string} [about] What the letters of the filter's group say.
 */
export function replay(filter, changed, about) {
  const outcome = h("div", { class: "problem" });
  const back = dismiss("Back", { autofocus: true });
  const badTimes = h("input", { type: "checkbox" });
  let sent = false;

  /**
   * @param {import("../form.js").Values} values
   * @param {number} limit It keeps the run to the number that was agreed to, though more may have died since.
   */
  async function act({ to, rate }, limit) {
    const request = { ...filter, to, rate: Number(rate ?? 0), ignore_bad_time: badTimes.checked, limit, yes: limit > 0, dry_run: !limit };
    sent ||= limit > 0;
    fill(back, limit ? "Stop" : "Back");
    try {
      const last = await follow("dead-letters/replay", request, open, ({ done, scanned, total }) =>
        fill(outcome, h("p", {}, h("progress", { value: scanned, max: total, "aria-label": "Progress" }), ` ${count(done)} ${limit ? "replayed" : "found"}`)));
      fill(outcome, report(last, limit ? "Replayed" : "This would replay"));
      if (limit && !last.skipped) {
        dialog.close();
        toast(`Replayed ${counted(last.done, "letter")}`, last.warnings);
      }
      return last.done;
    } finally {
      fill(back, "Back");
    }
  }

  const question = checkedForm({ check: "Check", go: (n) => `Replay ${counted(n, "letter")}`, back }, act, outcome,
    selection(filter, about),
    h("p", {}, "Each letter is sent once, to where it was going, with its attempts counted afresh."),
    h("div", { class: "fields" },
      input("Send elsewhere", { name: "to" }, "A queue or topic. Optional."),
      input("Most a second", { name: "rate", type: "number", min: 0, step: "any" }, "Optional.")),
    h("label", { class: "check" }, badTimes, "Also replay letters whose time cannot be read"));
  const dialog = openDialog("Replay dead letters", {}, question);
  const open = whileOpen(dialog);
  open.addEventListener("abort", () => sent && changed());
  question.requestSubmit();
}

/**
 * Names every condition that the request will carry.
 * @param {Parameters<typeof replay>[0]} filter
 * @param {string} [about]
 */
function selection({ queue, topic, group, ...rest }, about) {
  /** @type {Record<string, string>} */
  const labels = { error: "Error contains", key: "Key", id: "Id", at: "Position" };
  const conditions = Object.entries(rest).filter(([, value]) => value);
  return facts([
    ["From", [queue && `queue ${queue}`, topic && `topic ${topic}`].filter(Boolean).join(", in ") || "the deployment's own topic"],
    ["Group", group && [about && `${clip(about, 240)} `, h("code", {}, group)]],
    ...conditions.map(([name, value]) => /** @type {[string, string]} */ ([labels[name] ?? name, String(value)])),
    ["Letters", !group && !conditions.length && "all"],
  ]);
}

/**
 * @param {V1.Progress} last
 * @param {string} verb
 */
function report({ done, skipped, skips = [], warnings = [] }, verb) {
  return notice(skipped || !done || warnings.length ? "warn" : "good",
    h("b", {}, `${verb} ${counted(done, "letter")}${skipped ? `, leaving out ${count(skipped)}` : ""}.`),
    h("ul", {}, warnings.map((text) => h("li", {}, sentence(text))), skips.map(({ topic, at, why }) => h("li", {}, `${at}${topic ? ` in ${topic}` : ""}: ${why}`))));
}
