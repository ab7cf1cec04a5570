// One of the server's listings, read a page at a time.

import { call } from "../api.js";
import { fill } from "../dom.js";
import { actionButton } from "./widgets.js";

const LARGEST_PAGE = 1000;

/**
 * Reads the first page into `parent`. A refresh reads all that is shown again, and an unchanged item keeps its element.
 * @template T
 * @param {object} options
 * @param {string[]} options.path
 * @param {import("../api.js").Query} [options.query]
 * @param {number} [options.size] How many items are shown at first, and added with each click.
 * @param {AbortSignal} options.signal
 * @param {HTMLElement} options.parent
 * @param {(item: T) => HTMLElement} options.render
 * @param {(item: T) => string} [options.key] What makes an item the same as before.
 * @param {(shown: number) => void} [options.changed]
 */
export async function pagedList({ path, query, size = 50, signal, parent, render, key = JSON.stringify, changed }) {
  /** @type {Map<string, HTMLElement>} */
  let shown = new Map();
  let [wanted, readings] = [size, 0];
  const more = actionButton(null, "Show more", () => extend(wanted + size));
  more.classList.add("more");

  async function refresh() {
    const reading = ++readings;
    /** @type {Listing<T>} */
    const all = { items: [], next: null };
    do {
      const limit = Math.min(LARGEST_PAGE, wanted - all.items.length);
      /** @type {Listing<T>} */
      const page = await call(path, { query: { ...query, limit, after: all.next }, signal });
      if (reading !== readings) return;
      all.items.push(...page.items);
      all.next = page.next;
    } while (all.next !== null && all.items.length < wanted);
    shown = new Map(all.items.map((item) => [key(item), shown.get(key(item)) ?? render(item)]));
    fill(parent, ...shown.values());
    more.hidden = all.next === null;
    changed?.(shown.size);
  }

  /** @param {number} least */
  async function extend(least) {
    if (least <= wanted) return;
    wanted = least;
    await refresh();
  }

  await refresh();
  return { more, refresh, extend };
}
