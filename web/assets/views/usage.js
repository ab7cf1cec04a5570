// What has been spent: a bar for each day, and the largest shares.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { link } from "../links.js";
import { poll } from "../pacing.js";
import { emptyState } from "../parts/widgets.js";

/** @typedef {{usage: Usage, day?: string, flow?: string, model?: string, user?: string | null}} Sum */
/** @typedef {(usage: Usage) => number} Measure */

const DAY = 86_400_000;
const PERIODS = [7, 30, 90];
const SHOWN_SHARES = 10;
const SHARES = /** @type {const} */ (["flow", "model", "user"]);

/** @type {Record<string, Measure>} */
const MEASURES = {
  Tokens: (usage) => (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0),
  "Model calls": (usage) => usage.model_calls,
  Cost: (usage) => usage.cost ?? 0,
};

/** @param {Visit} visit */
export async function usageView({ query, signal }) {
  const chosen = {
    of: Object.keys(MEASURES).find((name) => name === query.get("of")) ?? "Tokens",
    days: String(PERIODS.find((days) => String(days) === query.get("days")) ?? 30),
  };
  /**
   * @param {"of" | "days"} name
   * @param {string} label
   * @param {string[]} values
   */
  function menu(name, label, values, unit = "") {
    const options = values.map((value) => h("option", { value, selected: value === chosen[name] }, value + unit));
    const select = h("select", { "aria-label": label }, ...options);
    select.addEventListener("change", () => {
      location.hash = link(["usage"], { ...chosen, [name]: select.value });
    });
    return select;
  }

  const content = h("div", "stack");
  async function read() {
    const length = Number(chosen.days);
    const days = Array.from({ length }, (_, place) =>
      new Date(Date.now() - (length - 1 - place) * DAY).toISOString().slice(0, 10),
    );
    /** @type {Listing<Sum>[]} */
    const [daily, ...shares] = await Promise.all(
      ["day", ...SHARES].map((by) => call(["usage"], { query: { by, since: days[0], limit: 1000 }, signal })),
    );
    const measure = MEASURES[chosen.of];
    const spent = new Map(daily.items.map(({ day, usage }) => [day, measure(usage)]));
    if (spent.size === 0)
      return fill(content, emptyState("usage", "Nothing spent", h("p", {}, "No model was called in this time.")));
    const bars = days.map((day) => ({ day, value: spent.get(day) ?? 0 }));
    fill(
      content,
      plot(chosen.of, bars),
      h("div", "cards", ...SHARES.map((by, place) => showShares(by, shares[place], measure))),
    );
  }
  await read();
  poll(read, signal, 30_000);
  const title = h("div", {}, h("h1", {}, "Usage"), h("p", "muted", "What models were asked, by days in UTC."));
  const menus = h(
    "div",
    "row",
    menu("of", "Measure", Object.keys(MEASURES)),
    menu("days", "Period", PERIODS.map(String), " days"),
  );
  return h("div", "page", h("header", "heading", title, menus), content);
}

/** @param {number} value */
function figure(value) {
  return value.toLocaleString("en", value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
}

/**
 * @param {string} name
 * @param {{day: string, value: number}[]} bars
 */
function plot(name, bars) {
  const [most, total] = [Math.max(...bars.map(({ value }) => value)), bars.reduce((sum, { value }) => sum + value, 0)];
  const columns = bars.map(({ day, value }) => {
    const [bar, words] = [h("span"), `${day}: ${figure(value)}`];
    bar.style.height = value > 0 ? `max(2px, ${(100 * value) / most}%)` : "0";
    return h("div", { role: "img", title: words, "aria-label": words }, bar);
  });
  const axis = (/** @type {string} */ side, /** @type {string[]} */ marks) =>
    h("div", { class: side, "aria-hidden": "true" }, ...marks.map((mark) => h("span", {}, mark)));
  return h(
    "figure",
    "panel plot",
    h("figcaption", {}, h("h3", {}, name), h("strong", {}, figure(total))),
    axis("values", [most, most / 2, 0].map(figure)),
    h("div", "bars", ...columns),
    axis(
      "days",
      [0, (bars.length - 1) >> 1, bars.length - 1].map((place) => bars[place].day),
    ),
  );
}

/**
 * @param {(typeof SHARES)[number]} by
 * @param {Listing<Sum>} sums
 * @param {Measure} measure
 */
function showShares(by, { items, next }, measure) {
  const largest = items.toSorted((one, other) => measure(other.usage) - measure(one.usage)).slice(0, SHOWN_SHARES);
  const rows = largest.map((sum) => {
    const row = h("div", "share", h("span", {}, sum[by] || `No ${by}`), figure(measure(sum.usage)));
    row.style.setProperty("--share", `${(100 * measure(sum.usage)) / (measure(largest[0].usage) || 1)}%`);
    return row;
  });
  return h(
    "section",
    "panel stack tight shares",
    h("h3", {}, `By ${by}${next ? ", among the first 1,000" : ""}`),
    ...rows,
  );
}
