// What an instance waits for, and what waits for it: signals and delayed messages.

import { call, unlessMissing } from "../api.js";
import { h } from "../dom.js";
import { readJson } from "../parts/controls.js";
import { showMessage } from "../parts/value.js";
import { actionButton, field, openDialog, timeAgo } from "../parts/widgets.js";

/** @import { Child } from "../dom.js" */
/** @typedef {{name: string, fields: Fields, at: number}} Signal */
/** @typedef {{to: string, at: number, key: string | null, signal: string | null, message: Fields}} Delayed */

/**
 * @param {string[]} path The instance's.
 * @param {AbortSignal} signal
 */
export async function readPending(path, signal) {
  const [signals, delayed] = await Promise.all(
    ["signals", "delayed"].map((what) => call([...path, what], { signal }).catch(unlessMissing)),
  );
  return {
    signals: /** @type {Listing<Signal> | null} */ (signals)?.items ?? [],
    delayed: /** @type {Listing<Delayed> | null} */ (delayed)?.items ?? [],
  };
}

/**
 * @param {string[]} path
 * @param {string[]} awaited The names of the signals that hold up its run.
 * @param {{signals: Signal[], delayed: Delayed[]}} pending
 * @param {() => Promise<unknown>} changed
 * @returns {Child[]}
 */
export function showPending(path, awaited, { signals, delayed }, changed) {
  const remove = (/** @type {string} */ label, /** @type {string[]} */ ...what) =>
    actionButton("erase", label, () => call([...path, ...what], { method: "DELETE" }).then(changed));
  const sections = {
    "Waits for a signal": awaited.map((name) =>
      card(
        [h("code", {}, name)],
        actionButton("send", "Send it", async () => openSignal(path, name, changed)),
      ),
    ),
    "Signals that no run has taken": signals.map(({ name, fields, at }) =>
      card([h("code", {}, name), timeAgo(at)], remove("Discard", "signals", name), fields),
    ),
    Timers: delayed.map(({ to, at, key, signal, message }) =>
      card(
        [
          h("time", {}, new Date(at).toLocaleString()),
          `${signal ? `signal ${signal} ` : ""}to ${to}`,
          key && h("code", "chip", key),
        ],
        key && remove("Withdraw", "delayed", key),
        message,
      ),
    ),
  };
  const filled = Object.entries(sections).filter(([, cards]) => cards.length > 0);
  if (filled.length === 0) return [h("p", "muted", "No signal is awaited or kept, and no timer is set.")];
  return filled.map(([title, cards]) => h("section", "stack tight", h("h3", {}, title), ...cards));
}

/**
 * @param {Child[]} words
 * @param {Child} action
 * @param {Fields} [fields]
 */
function card(words, action, fields) {
  return h(
    "div",
    "well stack tight",
    h("div", "row", ...words, h("span", "push", action)),
    fields && showMessage(fields),
  );
}

/**
 * @param {string[]} path
 * @param {string} name
 * @param {() => Promise<unknown>} sent
 */
function openSignal(path, name, sent) {
  const json = h("textarea", { class: "mono", rows: 3, spellcheck: "false" }, "{}");
  openDialog({
    title: `Send the signal ${name}`,
    content: [field("Its fields as JSON", json)],
    action: "Send",
    async submit() {
      await call([...path, "signals", name], { method: "POST", body: readJson("The signal", json.value) });
      await sent();
    },
  });
}
