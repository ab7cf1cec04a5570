// Which flows a run has called, how often, in what order, and which are at work.

import { hasEnded } from "./live.js";

/** @import { LiveRun } from "./live.js" */

/**
 * @typedef {object} Doings
 * @property {number} calls
 * @property {Status} light
 * @property {Set<string>} moves Each `FROM>TO` of its children's names. An empty name is the start or the end.
 */

/** Of several calls, the last of these that any is in counts. @type {Status[]} */
export const URGENCY = ["queued", "done", "cancelled", "failed", "waiting", "running"];

/**
 * @param {Span} span
 * @param {Run} run
 * @returns {Status}
 */
export function stateOf(span, run) {
  if (span.call === "") return run.status;
  if (span.error) return span.error.code === "cancelled" ? "cancelled" : "failed";
  if (span.output !== null || (span.kind === "effect" && span.ended_at)) return "done";
  if (hasEnded(run))
    return `${run.error?.path}/`.startsWith(`${span.path}/`) && run.status === "failed" ? "failed" : "cancelled";
  return span.name === "question" || span.name === "signal" ? "waiting" : run.status;
}

/**
 * By the flows' paths.
 * @param {LiveRun} run
 */
export function activityOf({ info, trace }) {
  /** @type {Map<string, Doings>} */
  const flows = new Map();
  if (info.status === "queued") return flows;
  /** The calls above the present step, each with the child that it called last. @type {{doings: Doings, state: Status, last: string}[]} */
  const within = [];
  const leave = (/** @type {number} */ depth) => {
    for (const { doings, state, last } of within.splice(depth)) if (state === "done") doings.moves.add(`${last}>`);
  };
  for (const span of trace?.spans ?? []) {
    leave(span.depth);
    const [state, parent] = [stateOf(span, trace?.run ?? info), within.at(-1)];
    if (span.kind === "effect") {
      if (parent && state === "waiting") parent.doings.light = state;
      continue;
    }
    const doings = flows.get(span.path) ?? { calls: 0, light: state, moves: new Set() };
    // A later call that went well makes up for a failed one, but not for one that is still at work.
    if (doings.light !== "running" && doings.light !== "waiting") doings.light = state;
    doings.calls += 1;
    flows.set(span.path, doings);
    const name = span.path.slice(span.path.lastIndexOf("/") + 1);
    parent?.doings.moves.add(`${parent.last}>${name}`);
    if (parent) parent.last = name;
    within.push({ doings, state, last: "" });
  }
  leave(0);
  return flows.set(info.address, { calls: 1, moves: new Set(), ...flows.get(info.address), light: info.status });
}
