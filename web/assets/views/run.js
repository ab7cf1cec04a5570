// One run: as a conversation beside its diagram, as a timeline beside the chosen step, or as a map of its actors.

import { call, isFinal } from "../api.js";
import { Diagram } from "../diagram/diagram.js";
import { changeDetector, fill, h, refill } from "../dom.js";
import { cost, count, elapsed, shortId, tokens } from "../format.js";
import { flowOf, instanceLink, link } from "../links.js";
import { emptyState, followingScroller, tabs, timeAgo } from "../parts/widgets.js";
import { activityOf } from "../run/activity.js";
import { runBadge, runButtons } from "../run/buttons.js";
import { opening, replies } from "../run/conversation.js";
import { LiveRun } from "../run/live.js";
import { actorMap } from "../run/map.js";
import { facts, stepPane } from "../run/step.js";
import { Timeline } from "../run/timeline.js";

const TABS = ["Conversation", "Timeline", "Actors"];
const SHORT_ID = /^[0-9a-f]{4,12}$/i;

/** @param {Visit} visit */
export async function runView({ parts: [, given, place], query, signal }) {
  const run = new LiveRun(await call(["runs", await wholeId(given, signal)], { signal }), signal);
  const [id, flow] = [run.info.run, flowOf(run.info.address)];
  run.followTrace();
  /** A run outlives its flow's file. @type {Outline | null} */
  const outline = await call(["flows", flow], { signal }).catch((error) =>
    isFinal(error) ? null : Promise.reject(error),
  );

  let [at, tab] = [query.get("at"), TABS.find((name) => name.toLowerCase() === place) ?? TABS[0]];
  function remember() {
    const address =
      tab === TABS[0]
        ? link(["runs", id])
        : link(["runs", id, tab.toLowerCase()], { at: (tab === "Timeline" && at) || "" });
    if (!signal.aborted) history.replaceState(null, "", address);
  }
  const step = stepPane(run);
  const timeline = new Timeline((span) => {
    if (timeline.sought) run.includePrompts();
    step.show(span, timeline.sought);
    if (span.call === (at ?? "")) return;
    at = span.call;
    remember();
  });
  timeline.open(at ?? "");

  const diagram =
    outline &&
    new Diagram(flow, outline, (matches, state) => {
      const spans = run.trace?.spans ?? [];
      const own = spans.filter(({ path, kind }) => kind === "call" && matches(path));
      const span =
        state === "failed"
          ? failingStep(
              spans,
              own.findLast(({ output }) => output === null),
            )
          : own[0];
      if (!span) return;
      views.choose("Timeline");
      timeline.open(span.call);
      timeline.focus();
    });
  const picture = diagram?.element ?? emptyState("flow", "No diagram", `The flow ${flow} does not load any more.`);
  const thread = followingScroller(h("div", "thread", opening(run), replies(run)), run.info.status !== "done");
  const [talk, side] = [
    h("div", "pane", thread.element),
    h("aside", { class: "pane side", "aria-label": "Diagram" }, picture),
  ];
  const [body, map] = [h("div", { class: "split", role: "tabpanel" }), actorMap(run)];
  const views = tabs("View", TABS, (name) => {
    body.ariaLabel = tab = name;
    fill(
      body,
      ...(name === "Timeline" ? [timeline.element, step.element] : name === "Actors" ? map.panes : [talk, side]),
    );
    requestAnimationFrame(map.update);
    remember();
  });
  views.choose(tab);

  const differs = changeDetector();
  run.watch(() => {
    const { trace, info, reach } = run;
    if (!differs(trace, info.status, reach)) return;
    diagram?.light(activityOf(run));
    if (trace) timeline.show(trace);
    if (at === null && trace?.run.status === "failed" && !trace.next)
      timeline.open(failingStep(trace.spans, trace.spans[0])?.call ?? "");
  });
  run.followAlone();
  return h("div", "workspace", header(run, views.element), body);
}

/**
 * The id of the run that a short id stands for. The server says what is wrong with any other.
 * @param {string} id
 * @param {AbortSignal} signal
 */
async function wholeId(id, signal) {
  if (!SHORT_ID.test(id)) return id;
  /** @type {Listing<Run>} */
  const { items } = await call(["runs"], { query: { id_ends: id }, signal });
  if (items.length === 0) throw new Error(`No recent run has an id that ends in ${id}.`);
  return items[0].run;
}

/**
 * The last step that failed within a call, or else that call.
 * @param {Span[]} spans
 * @param {Span | undefined} outer
 */
function failingStep(spans, outer) {
  const isWithin = (/** @type {Span} */ { call }) => outer?.call === "" || call.startsWith(`${outer?.call}/`);
  return spans.findLast((span) => span.error && span.error.code !== "cancelled" && isWithin(span)) ?? outer;
}

/**
 * @param {LiveRun} run
 * @param {HTMLElement} views
 */
function header(run, views) {
  const [status, figures] = [h("span", { class: "row", role: "status" }), h("div", "push")];
  const [showStatus, showFigures] = [refill(status), refill(figures)];
  run.watch(() => {
    const { accepted_at: start, ended_at: end, usage } = run.info;
    showStatus(run.info.status, () => [runBadge(run.info)]);
    showFigures(JSON.stringify([end, usage]), () => [
      facts({
        Started: timeAgo(start),
        Time: elapsed(start, end),
        "Model calls": usage.model_calls > 0 && count(usage.model_calls),
        Tokens: tokens(usage),
        Cost: cost(usage),
      }),
    ]);
  });
  const { address, run: id } = run.info;
  const title = h(
    "h1",
    { title: id },
    h("a", { href: instanceLink(address) }, address),
    h("span", "slash", " / "),
    `run ${shortId(id)}`,
  );
  return h(
    "header",
    "top",
    h("div", "row", title, status, h("div", "row push", ...runButtons(run, "cancel"))),
    h("div", "row under", views, figures),
  );
}
