// Finds text in a trace's steps, and marks it on the page.

import { h } from "../dom.js";
import { isFields } from "../json.js";

const CONTEXT = 24;

/** @type {WeakMap<Span, {text: string, lower: string}>} */
const spelt = new WeakMap();

/**
 * A step's values as they are shown, without the names of fields and without JSON's escapes.
 * @param {Span} span
 */
function textOf(span) {
  let found = spelt.get(span);
  if (!found) {
    const text = [...leaves([span.call, span.name, span.input, span.output, span.error?.message])].join("\n");
    found = { text, lower: text.toLowerCase() };
    spelt.set(span, found);
  }
  return found;
}

/**
 * @param {unknown} value
 * @returns {Generator<string>}
 */
function* leaves(value) {
  if (Array.isArray(value) || isFields(value)) for (const inner of Object.values(value)) yield* leaves(inner);
  else if (value !== null && value !== undefined) yield typeof value === "string" ? value : JSON.stringify(value);
}

/**
 * What a search looks for. Quotes around it are part of that only if some step has them.
 * @param {string} typed
 * @param {Span[]} spans
 */
export function soughtIn(typed, spans) {
  const [whole, bare] = [typed.toLowerCase(), typed.toLowerCase().replace(/^"(.+)"$/, "$1")];
  return whole === bare || spans.some((span) => matches(span, whole)) ? whole : bare;
}

/**
 * @param {Span} span
 * @param {string} sought
 */
export function matches(span, sought) {
  return sought === "" || textOf(span).lower.includes(sought);
}

/**
 * The first match, with a few words around it.
 * @param {Span} span
 * @param {string} sought
 */
export function snippet(span, sought) {
  const { text, lower } = textOf(span);
  const start = lower.indexOf(sought);
  const end = start + sought.length;
  const before = text.slice(Math.max(0, start - CONTEXT / 2), start).replace(/^.*\n/s, "");
  return [before, h("mark", {}, text.slice(start, end)), text.slice(end, end + 2 * CONTEXT).replace(/\n.*/s, "")];
}

/**
 * Highlights each match within an element, without changing it.
 * @param {HTMLElement} element
 * @param {string} sought
 */
export function highlight(element, sought) {
  if (!CSS.highlights) return;
  const [texts, found] = [document.createTreeWalker(element, NodeFilter.SHOW_TEXT), new Highlight()];
  for (let node = sought ? texts.nextNode() : null; node; node = texts.nextNode()) {
    const lower = node.textContent?.toLowerCase() ?? "";
    for (let at = lower.indexOf(sought); at >= 0; at = lower.indexOf(sought, at + sought.length)) {
      found.add(
        new StaticRange({ startContainer: node, startOffset: at, endContainer: node, endOffset: at + sought.length }),
      );
    }
  }
  CSS.highlights.set("found", found);
}
