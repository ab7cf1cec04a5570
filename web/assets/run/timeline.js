// A run's calls and effects as a tree with a bar for each. Only the rows in sight exist, so its length does not matter.

import { fill, h, keptElements, uniqueId } from "../dom.js";
import { count, elapsed, plural } from "../format.js";
import { icon, kindIcon } from "../parts/icons.js";
import { stateOf } from "./activity.js";
import { matches, snippet, soughtIn } from "./search.js";

/** In pixels, as in the style sheet. */
const ROW = 32;
const SPARE_ROWS = 12;
const MOST_INDENT = 12;

/** @type {Record<string, (span: Span) => boolean>} */
const FILTERS = {
  "All steps": () => true,
  "Model calls": (span) => span.kind === "effect" && span.name === "model",
  "State changes": (span) => span.changes.length > 0,
  Errors: (span) => span.error !== null,
};

/** @param {Span} span */
export function nameOf({ kind, name, call, path }) {
  if (kind === "effect") return name;
  return call === "" ? path : call.slice(call.lastIndexOf("/") + 1).replace(":", " #");
}

export class Timeline {
  /** @type {Trace | undefined} */
  #trace;
  /** The spans that pass the filter and are not folded away. @type {Span[]} */
  #rows = [];
  /** @type {Set<Span>} */
  #parents = new Set();
  /** @type {Set<string>} */
  #folded = new Set();
  /** A row outlasts its step's changes, or a click that began on it would be lost. */
  #drawn = keptElements();
  #chosen = "";
  /** Whether the chosen step has yet to come into sight. */
  #isOwed = false;
  /** What the search looks for, in lower case. */
  sought = "";
  #onChoice;
  #search = h("input", {
    type: "search",
    placeholder: "Search names, prompts and replies",
    "aria-label": "Search the steps",
  });
  #filter = h("select", { "aria-label": "Kind of step" }, ...Object.keys(FILTERS).map((name) => h("option", {}, name)));
  #total = h("span", { class: "muted", role: "status" });
  #sheet = h("div", "sheet");
  #tree = h("div", { class: "tree", role: "tree", "aria-label": "Timeline", tabindex: 0 }, this.#sheet);

  /** @param {(span: Span) => void} onChoice */
  constructor(onChoice) {
    this.#onChoice = onChoice;
    const titles = ["Step", "Tokens", "Time", ""].map((title) => h("span", {}, title));
    const columns = h("div", { class: "columns", "aria-hidden": "true" }, ...titles);
    this.element = h(
      "div",
      "pane timeline",
      h("div", "toolbar", this.#search, this.#filter, this.#total),
      columns,
      this.#tree,
    );
    for (const control of [this.#search, this.#filter]) {
      control.addEventListener("input", () => {
        this.#tree.scrollTop = 0;
        if (this.#trace) this.show(this.#trace);
      });
    }
    this.#tree.addEventListener("scroll", () => this.#draw());
    this.#tree.addEventListener("keydown", (event) => this.#press(event));
    new ResizeObserver(() => this.#draw()).observe(this.#tree);
    // A tree that is not on the page cannot scroll, so it finds its chosen row when it appears.
    new IntersectionObserver(() => this.#reveal()).observe(this.element);
  }

  /** @param {Trace} trace */
  show(trace) {
    const { spans } = trace;
    this.#trace = trace;
    this.#parents = new Set(spans.filter((span, place) => spans[place + 1]?.depth > span.depth));
    this.#list();
    const chosen = spans.find(({ call }) => call === this.#chosen);
    if (chosen && this.#isOwed) this.#reveal();
    this.#isOwed &&= !chosen;
    if (chosen || !trace.next) this.#onChoice(chosen ?? spans[0]);
  }

  /**
   * Chooses the step with this key, whatever hid it.
   * @param {string} call
   */
  open(call) {
    [this.#chosen, this.#isOwed] = [call, true];
    [this.#search.value, this.#filter.selectedIndex] = ["", 0];
    this.#folded.clear();
    if (this.#trace) this.show(this.#trace);
  }

  focus() {
    this.#tree.focus();
  }

  get #isFiltered() {
    return this.#search.value !== "" || this.#filter.selectedIndex > 0;
  }

  #list() {
    const spans = this.#trace?.spans ?? [];
    this.sought = soughtIn(this.#search.value, spans);
    const passes = FILTERS[this.#filter.value];
    let foldedAt = Infinity;
    const isUnfolded = (/** @type {Span} */ span) => {
      if (span.depth > foldedAt) return false;
      foldedAt = this.#folded.has(span.call) ? span.depth : Infinity;
      return true;
    };
    this.#rows = spans.filter(this.#isFiltered ? (span) => passes(span) && matches(span, this.sought) : isUnfolded);
    this.#total.textContent = `${this.#isFiltered ? `${count(this.#rows.length)} of ` : ""}${plural(spans.length, "step")}${this.#trace?.next ? " so far" : ""}`;
    this.#sheet.style.height = `${this.#rows.length * ROW}px`;
    this.#draw();
  }

  #draw() {
    const first = Math.max(0, Math.floor(this.#tree.scrollTop / ROW) - SPARE_ROWS);
    const rows = this.#rows.slice(first, first + Math.ceil(this.#tree.clientHeight / ROW) + 2 * SPARE_ROWS);
    const elements = rows.map((span, place) => this.#row(span, first + place));
    const chosen = elements.find(({ ariaSelected }) => ariaSelected === "true");
    if (chosen) this.#tree.setAttribute("aria-activedescendant", chosen.id);
    else this.#tree.removeAttribute("aria-activedescendant");
    fill(this.#sheet, ...elements);
    this.#drawn.sweep();
  }

  /**
   * @param {Span} span
   * @param {number} place
   */
  #row(span, place) {
    const { run } = /** @type {Trace} */ (this.#trace);
    const [state, canFold] = [stateOf(span, run), !this.#isFiltered && this.#parents.has(span)];
    const { element: row } = this.#drawn.get(span.call, () => {
      const row = h("div", {
        id: uniqueId(),
        class: `step ${span.kind}`,
        role: "treeitem",
        "aria-level": span.depth + 1,
      });
      row.addEventListener("click", ({ clientX }) => this.#click(span.call, row, clientX));
      return row;
    });
    row.ariaSelected = String(span.call === this.#chosen);
    row.ariaExpanded = canFold ? String(!this.#folded.has(span.call)) : null;
    row.dataset.state = state;
    row.style.top = `${place * ROW}px`;
    const spent = (span.usage.input_tokens ?? 0) + (span.usage.output_tokens ?? 0);
    fill(
      row,
      this.#label(span, state, canFold),
      h("span", "figure", spent > 0 && count(spent)),
      h("span", "figure", state === "done" ? elapsed(span.started_at, span.ended_at) : state),
      h("span", "track", bar(span, run, state)),
    );
    return row;
  }

  /**
   * @param {Span} span
   * @param {Status} state
   * @param {boolean} canFold
   */
  #label(span, state, canFold) {
    const model = span.name === "model" ? /** @type {ModelTurn | null} */ (span.output)?.model : "";
    const label = h(
      "span",
      "label",
      h("span", "fold", canFold && icon("chevron")),
      state === "failed" ? icon("alert") : kindIcon(span.name, span.kind === "effect" ? "effect" : "flow"),
      h("span", "name", this.#isFiltered && span.call ? span.call : nameOf(span)),
      h("small", {}, ...(this.sought ? snippet(span, this.sought) : [span.kind === "call" ? span.name : model])),
    );
    label.style.paddingLeft = `${this.#isFiltered ? 0 : Math.min(span.depth, MOST_INDENT) * 16}px`;
    return label;
  }

  /**
   * What is within a row takes no clicks, since it is drawn anew all the time.
   * @param {string} call
   * @param {HTMLElement} row
   * @param {number} x
   */
  #click(call, row, x) {
    const [span, fold] = [
      this.#rows.find((span) => span.call === call),
      row.querySelector(".fold")?.getBoundingClientRect(),
    ];
    if (span && row.ariaExpanded && fold && fold.left <= x && x <= fold.right) this.#fold(span);
    this.#choose(span);
  }

  /** @param {Span} span */
  #fold({ call }) {
    if (!this.#folded.delete(call)) this.#folded.add(call);
    this.#list();
  }

  /** @param {Span | undefined} span */
  #choose(span) {
    if (!span) return;
    [this.#chosen, this.#isOwed] = [span.call, false];
    this.#reveal();
    this.#onChoice(span);
  }

  #reveal() {
    const top = this.#rows.findIndex(({ call }) => call === this.#chosen) * ROW;
    const tree = this.#tree;
    if (top >= 0) tree.scrollTop = Math.min(top, Math.max(tree.scrollTop, top + ROW - tree.clientHeight));
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const [rows, page] = [this.#rows, Math.floor(this.#tree.clientHeight / ROW)];
    const place = rows.findIndex(({ call }) => call === this.#chosen);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[
      event.key
    ];
    const span = rows[place];
    if (step !== undefined) {
      this.#choose(rows[Math.max(0, Math.min(rows.length - 1, place + step))]);
    } else if (
      span &&
      !this.#isFiltered &&
      !event.altKey &&
      (event.key === "ArrowLeft" || event.key === "ArrowRight")
    ) {
      const opens = event.key === "ArrowRight";
      if (this.#parents.has(span) && this.#folded.has(span.call) === opens) this.#fold(span);
      else if (!opens) this.#choose(rows.slice(0, place).findLast(({ depth }) => depth < span.depth));
      else if (this.#parents.has(span)) this.#choose(rows[place + 1]);
    } else return;
    event.preventDefault();
  }
}

/**
 * When a step took place within its run. A call without effects has no times.
 * @param {Span} span
 * @param {Run} run
 * @param {Status} state
 */
function bar(span, run, state) {
  const start = span.started_at ?? span.ended_at;
  if (start === null) return null;
  const last = run.ended_at ?? Math.max(Date.now(), span.ended_at ?? 0);
  const end = state === "running" || state === "waiting" ? last : (span.ended_at ?? last);
  const percent = (/** @type {number} */ time) => `${(100 * time) / Math.max(1, last - run.accepted_at)}%`;
  const element = h("span", "bar");
  Object.assign(element.style, { left: percent(start - run.accepted_at), width: percent(end - start) });
  return element;
}
