// All that is known of one step: its message or exact prompt, its reply, what it wrote, and what it cost.

import { h, refill } from "../dom.js";
import { cost, elapsed, excerpt, plural, tokens } from "../format.js";
import { icon } from "../parts/icons.js";
import { folded, showText, showValue } from "../parts/value.js";
import { faultNote, statusBadge, toast } from "../parts/widgets.js";
import { stateOf } from "./activity.js";
import { openFork } from "./fork.js";
import { showSending } from "./parts.js";
import { highlight } from "./search.js";
import { nameOf } from "./timeline.js";

/** @import { Child } from "../dom.js" */
/** @import { LiveRun } from "./live.js" */

const SHOWN_MESSAGES = 12;
const SHOWN_CHANGES = 20;
const SHOWN_RUNS = 20;

/**
 * Each section is drawn anew only when it changes, so that a busy run takes away neither a click nor a selection.
 * @param {LiveRun} run
 */
export function stepPane(run) {
  const [header, figures, body] = [
    h("header", "row"),
    h("div", "figures"),
    h("div", "stack", h("p", "muted", "Reading the trace…")),
  ];
  const [showHeader, showFigures, showBody] = [refill(header), refill(figures), refill(body)];
  const element = h(
    "aside",
    { class: "pane side step-details", "aria-label": "The chosen step", tabindex: 0 },
    header,
    figures,
    body,
  );
  /** The chosen step, and its input once that has been fetched. @type {{span: Span, sought: string, input?: unknown} | undefined} */
  let chosen;

  /**
   * @param {Span} span
   * @param {string} sought
   */
  function show(span, sought) {
    const isNew = chosen?.span.call !== span.call;
    const own = Object.assign((isNew ? undefined : chosen) ?? { input: undefined }, { span, sought });
    chosen = own;
    if (isNew) element.scrollTo(0, 0);
    if (isNew && span.kind === "effect" && span.input === null) {
      run.whole(span).then(({ input }) => {
        own.input = input;
        if (chosen === own) show(own.span, own.sought);
      }, toast);
    }
    const [state, input] = [stateOf(span, run.trace?.run ?? run.info), span.input ?? own.input];
    const fork = () => openFork(run.info, own.span);
    showHeader(`${span.call} ${state}`, () => [
      h("h2", {}, nameOf(span)),
      statusBadge(state),
      h("button", { class: "push", type: "button", click: fork }, icon("fork"), "Fork here"),
    ]);
    showFigures(JSON.stringify([span.call, span.ended_at, span.usage]), () => [factsOf(span)]);
    const sent = run.reach.items.filter((caused) => span.caused.includes(caused.run));
    const version = [span.call, state, span.changes.length, input === undefined, sent.map(({ status }) => status)];
    showBody(JSON.stringify(version), () => showStep({ ...span, input }, sent, run.trace?.difference));
    highlight(body, sought);
  }
  return { element, show };
}

/** @param {Span} span */
function factsOf(span) {
  return facts({
    Call: span.call,
    Kind: span.kind === "call" ? span.name : "",
    Model: span.name === "model" ? /** @type {ModelTurn | null} */ (span.output)?.model : "",
    Time: elapsed(span.started_at, span.ended_at),
    Tokens: tokens(span.usage),
    Cost: cost(span.usage),
  });
}

/**
 * @param {Span} span
 * @param {Run[]} sent
 * @param {Fault | null | undefined} difference
 * @returns {Child[]}
 */
function showStep(span, sent, difference) {
  const isModel = span.kind === "effect" && span.name === "model";
  const [given, got] = span.kind === "call" ? ["Message", "Reply"] : ["Input", "Result"];
  return [
    difference && h("p", "notice", `Prompts and messages may be missing: ${difference.message}`),
    span.error && faultNote(span.error),
    ...(isModel ? showModelCall(span) : [valueSection(given, span.input), valueSection(got, span.output)]),
    span.changes.length > 0 && section("State changes", ...showChanges(span.changes)),
    sent.length > 0 &&
      section(`Caused ${plural(sent.length, "run")}`, ...sent.slice(0, SHOWN_RUNS).map((run) => showSending(run))),
  ];
}

/**
 * Names with their values. Those without one are left out.
 * @param {Record<string, Child>} values
 */
export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value);
  return h("dl", "facts", ...known.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

/**
 * @param {string} title
 * @param {...Child} content
 */
function section(title, ...content) {
  return h("section", "stack tight", h("h3", {}, title), ...content);
}

/**
 * @param {string} title
 * @param {unknown} value
 */
function valueSection(title, value) {
  return value !== null && value !== undefined && section(title, h("div", "well", showValue(value)));
}

/**
 * Items that were appended to one field one after another are shown as one change.
 * @param {Span["changes"]} changes
 */
function showChanges(changes) {
  /** @type {Span["changes"]} */
  const joined = [];
  for (const change of changes) {
    const last = joined.at(-1);
    if (last?.append && change.append && last.field === change.field)
      for (const item of change.append) last.append.push(item);
    else joined.push({ ...change, append: change.append?.slice() });
  }
  const earlier = joined.slice(0, -SHOWN_CHANGES);
  return [
    earlier.length > 0 && folded(plural(earlier.length, "earlier change"), () => showValue(earlier)),
    ...joined.slice(-SHOWN_CHANGES).map(showChange),
  ];
}

/** @param {Span["changes"][number]} change */
function showChange({ field, replace, append }) {
  const heading = h(
    "div",
    "caption",
    h("code", {}, field),
    append ? ` gained ${plural(append.length, "item")}` : " became",
  );
  return h("div", "well", heading, showValue(append ?? replace));
}

/**
 * @param {Span} span
 * @returns {Child[]}
 */
function showModelCall({ input, output }) {
  const { messages = [], schema, tools, params } = /** @type {ModelRequest} */ (input ?? {});
  const reply = /** @type {ModelTurn | null} */ (output);
  const [earlier, latest] = [messages.slice(0, -SHOWN_MESSAGES), messages.slice(-SHOWN_MESSAGES)];
  return [
    messages.length > 0 &&
      section(
        "Prompt",
        earlier.length > 0 &&
          folded(plural(earlier.length, "earlier message"), () =>
            h("div", "stack tight", ...earlier.map(showModelTurn)),
          ),
        ...latest.map(showModelTurn),
        tools && folded(`${plural(tools.length, "tool")} offered`, () => showValue(tools)),
        schema && folded("Schema of the reply", () => h("pre", "well", JSON.stringify(schema, null, 2))),
      ),
    valueSection("Parameters", params),
    reply && section("Reply", showModelTurn({ role: "assistant", ...reply })),
  ];
}

/**
 * Images are named and not shown, because the page fetches nothing that a run points it to.
 * @param {ModelTurn} turn
 */
function showModelTurn({ role, text, images = [], tool_calls: calls = [], reasoning, finish }) {
  const thought = reasoning?.text;
  return h(
    "div",
    { class: "well verbatim", "data-role": role },
    h("div", "caption", role, finish && finish !== "stop" && ` · finish: ${finish}`),
    thought && folded("Reasoning", () => showText(thought)),
    text && showText(text),
    ...images.map((image) => h("div", "muted", `Image: ${excerpt(image, 120)}`)),
    ...calls.map((call) => showText(`${call.name}(${call.malformed ?? JSON.stringify(call.arguments)})`)),
  );
}
