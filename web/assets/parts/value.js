// Shows any JSON value or text, a bounded part at a time.

import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { isFields } from "../json.js";

const SHOWN_CHARACTERS = 20_000;
const SHOWN_ITEMS = 50;
const OPEN_DEPTH = 3;

/** On a line of its own, or right after a list's mark. */
const FENCE = /(?:\n{0,2}^[ \t]*|(?<=^[ \t]*(?:[-*]|\d+\.)) +)```[^`\n]*$\n{0,2}/m;
/** Stars are emphasis only at the outer edges of words, so that `2**3 + 4**2` stays as it is. */
const EMPHASIS = /(`[^`\n]+`|(?<=^|[\s"'“])\*\*[^*\s](?:[^*\n]*[^*\s])?\*\*(?![\w(])|^#{1,4} .+$)/m;

/**
 * @param {unknown} value
 * @param {number} [depth]
 * @returns {HTMLElement}
 */
export function showValue(value, depth = 0) {
  if (typeof value === "string" && value) return showText(value);
  const entries = Array.isArray(value) || isFields(value) ? Object.entries(value) : [];
  if (entries.length === 0) return h("code", "scalar", JSON.stringify(value));
  const list = () => showEntries(entries, depth, Array.isArray(value));
  const isLarge = depth >= OPEN_DEPTH || (depth > 0 && entries.length > 8);
  return isLarge ? folded(plural(entries.length, Array.isArray(value) ? "item" : "field"), list) : list();
}

/**
 * @param {[string, unknown][]} entries
 * @param {number} depth
 * @param {boolean} numbered
 */
function showEntries(entries, depth, numbered) {
  const list = h("dl", numbered ? "fields numbered" : "fields");
  const more = h("button", { class: "link", type: "button", click: extend });
  let shown = 0;
  function extend() {
    for (const [name, value] of entries.slice(shown, shown + SHOWN_ITEMS)) {
      const nested = typeof value === "object" && Object.keys(value ?? {}).length > 0;
      list.append(h("dt", nested ? "nested" : "", name), h("dd", {}, showValue(value, depth + 1)));
    }
    shown += SHOWN_ITEMS;
    more.textContent = `Show more (${count(entries.length - shown)} left)`;
    if (shown >= entries.length) more.remove();
  }
  const element = h("div", {}, list, more);
  extend();
  return element;
}

/**
 * Content that is built only when the reader opens it.
 * @param {string} summary
 * @param {() => HTMLElement} build
 */
export function folded(summary, build) {
  const details = h("details", {}, h("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(build()), { once: true });
  return details;
}

/**
 * @param {string} text
 * @param {(text: string) => (Node | string)[]} [arrange]
 */
export function showText(text, arrange = (whole) => [whole]) {
  const element = h("div", "text", ...arrange(text.slice(0, SHOWN_CHARACTERS)));
  if (text.length > SHOWN_CHARACTERS) {
    const click = () => element.replaceChildren(text);
    element.append(
      "… ",
      h("button", { class: "link", type: "button", click }, `Show all ${count(text.length)} characters`),
    );
  }
  return element;
}

/**
 * Text with its code and emphasis set off. It never gains a link or an image, so it can make the browser fetch nothing.
 * @param {string} text
 */
export function showProse(text) {
  return showText(text, (part) =>
    part.split(FENCE).flatMap((block, place) => (place % 2 ? [h("pre", {}, unindented(block))] : emphasise(block))),
  );
}

/**
 * A fence within a list is indented, and so is its code.
 * @param {string} code
 */
function unindented(code) {
  const depth = Math.min(...(code.match(/^ *(?=\S)/gm) ?? [""]).map((indent) => indent.length));
  return code.replace(new RegExp(`^ {${depth}}`, "gm"), "");
}

/** @param {string} text */
export function emphasise(text) {
  return text.split(EMPHASIS).map((piece, place) => {
    if (place % 2 === 0) return piece;
    if (piece.startsWith("`")) return h("code", {}, piece.slice(1, -1));
    return h("strong", {}, piece.startsWith("#") ? piece.replace(/^#+ /, "") : piece.slice(2, -2));
  });
}

/**
 * A message's fields, or just its text where that is all that it has. Either is shown to the letter.
 * @param {unknown} message
 */
export function showMessage(message) {
  const isText = isFields(message) && Object.keys(message).length === 1 && typeof message.text === "string";
  return showValue(isText ? message.text : message);
}
