// The stored runs, newest first.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { elapsed, excerpt, plural, shortId, tokens } from "../format.js";
import { instanceLink, link } from "../links.js";
import { poll } from "../pacing.js";
import { pagedList } from "../parts/paged.js";
import { actionButton, emptyState, field, openDialog, timeAgo } from "../parts/widgets.js";
import { runBadge } from "../run/buttons.js";

const STATUSES = ["queued", "running", "waiting", "done", "failed", "cancelled"];

/** How far back failures are resumed, in hours. */
const PERIODS = { "In the last hour": 1, "In the last day": 24, "In the last week": 168, "At any time": Infinity };

/** @param {Visit} visit */
export async function runsView({ query, signal }) {
  const chosen = {
    flow: query.get("flow") ?? "",
    instance: query.get("instance") ?? "",
    status: query.get("status") ?? "",
  };
  /**
   * @param {"flow" | "status"} name
   * @param {string} any
   * @param {string[]} values
   */
  function filter(name, any, values) {
    const all = ["", ...new Set([...values, chosen[name]].filter(Boolean))];
    const options = all.map((value) => h("option", { selected: value === chosen[name] }, value || any));
    const select = h(
      "select",
      { "aria-label": `Filter by ${name}`, "data-first": query.get("by") === name },
      ...options,
    );
    select.addEventListener("change", () => {
      const instance = name === "flow" ? "" : chosen.instance;
      location.hash = link(["runs"], { ...chosen, instance, [name]: all[select.selectedIndex], by: name });
    });
    return select;
  }

  const rows = h("tbody");
  const titles = ["Run", "Instance", "Status", "Outcome", "Tokens", "Time", "Started"].map((title) =>
    h("th", { scope: "col" }, title),
  );
  const table = h("div", "table", h("table", "runs", h("thead", {}, h("tr", {}, ...titles)), rows));
  const advice = h(
    "p",
    {},
    "Each message to a flow starts a run. ",
    h("a", { href: link(["flows"]) }, "Choose a flow"),
    " to send one.",
  );
  const none = emptyState("runs", Object.values(chosen).some(Boolean) ? "No run matches" : "No runs yet", advice);
  const changed = (/** @type {number} */ shown) => {
    [table.hidden, none.hidden] = [shown === 0, shown > 0];
  };
  const key = (/** @type {Run} */ run) =>
    JSON.stringify([run.run, run.status, run.usage, Math.floor((Date.now() - run.accepted_at) / 60_000)]);
  const [flows, { more, refresh }] = await Promise.all([
    /** @type {Promise<Listing<FlowInfo>>} */ (call(["flows"], { query: { limit: 100 }, signal })),
    pagedList({ path: ["runs"], query: chosen, signal, parent: rows, render: row, key, changed }),
  ]);
  poll(refresh, signal);

  const about = chosen.instance
    ? `Of ${chosen.flow}/${chosen.instance}, newest first.`
    : "One for each message, newest first.";
  const id = h("input", {
    type: "search",
    required: true,
    placeholder: "Go to a run's id",
    "aria-label": "Go to a run's id",
  });
  const lookUp = h("form", {}, id);
  lookUp.addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = link(["runs", id.value.trim()]);
  });
  const outcome = h("div", { role: "status" });
  const resumeMany = actionButton("resume", "Resume failed runs", async () =>
    openResume(chosen.flow, (words) => {
      fill(outcome, h("p", "success", words));
      return refresh();
    }),
  );
  const filters = h(
    "div",
    "row",
    lookUp,
    filter(
      "flow",
      "All flows",
      flows.items.map(({ name }) => name),
    ),
    filter("status", "Any status", STATUSES),
    !chosen.instance && resumeMany,
  );
  return h(
    "div",
    "page",
    h("header", "heading", h("div", {}, h("h1", {}, "Runs"), h("p", "muted", about)), filters),
    outcome,
    table,
    none,
    more,
  );
}

/**
 * @param {string} flow Empty for all.
 * @param {(words: string) => Promise<unknown>} report
 */
function openResume(flow, report) {
  const period = h(
    "select",
    {},
    ...Object.keys(PERIODS).map((name, place) => h("option", { selected: place === 1 }, name)),
  );
  const code = h("input", { placeholder: "Any" });
  openDialog({
    title: `Resume the failed runs of ${flow || "all flows"}`,
    content: [
      h("p", "muted", "Each goes on from the step that failed, oldest first. Finished steps are not taken again."),
      field("Failed", period),
      field("Error code", code, "Such as `model` or `timeout`."),
    ],
    action: "Resume them",
    async submit() {
      const since = Math.max(0, Date.now() - Object.values(PERIODS)[period.selectedIndex] * 3_600_000);
      const body = { flow: flow || undefined, code: code.value.trim() || undefined, since };
      /** @type {{resumed: number, skipped: number}} */
      const { resumed, skipped } = await call(["runs", "resume"], { method: "POST", body });
      await report(
        `Resumed ${plural(resumed, "run")}.${skipped > 0 ? ` ${plural(skipped, "run")} cannot go on.` : ""}`,
      );
    },
  });
}

/** @param {Run} run */
function row(run) {
  const cells = [
    h("a", { class: "mono whole", href: link(["runs", run.run]) }, shortId(run.run)),
    h("a", { class: "plain", href: instanceLink(run.address) }, run.address),
    runBadge(run),
    excerpt(gist(run), 200),
    tokens(run.usage),
    elapsed(run.accepted_at, run.ended_at),
    timeAgo(run.accepted_at),
  ];
  return h("tr", {}, ...cells.map((cell) => h("td", {}, cell)));
}

/** @param {Run} run */
function gist({ output, error, questions, signals }) {
  if (!output) return error?.message ?? questions[0]?.question ?? signals.join(", ");
  return String(Object.values(output).find((value) => typeof value === "string") ?? JSON.stringify(output));
}
