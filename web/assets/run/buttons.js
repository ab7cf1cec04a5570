// What can be done to a run, as far as its status allows.

import { actionButton, offer, statusBadge } from "../parts/widgets.js";
import { hasEnded } from "./live.js";

/** @import { LiveRun } from "./live.js" */

/**
 * @param {LiveRun} run
 * @param {"cancel" | "stop"} how After a stop, the conversation keeps the words so far.
 */
export function runButtons(run, how) {
  const end = actionButton("stop", how === "stop" ? "Stop" : "Cancel", () => run.end(how));
  const resume = actionButton("resume", "Resume", () => run.resume(false));
  const renew = actionButton("resume", "Resume with today's flow", () => run.resume(true));
  run.watch(() => {
    const canResume = hasEnded(run.info) && run.info.status !== "done" && run.outlook.resumable && !run.lost;
    offer(end, !hasEnded(run.info) && !run.lost);
    offer(resume, canResume);
    offer(renew, canResume && run.outlook.outdated);
  });
  return [end, resume, renew];
}

/** @param {Run} run */
export function runBadge({ status, error }) {
  return statusBadge(status, error?.reason === "stopped" ? "stopped" : status);
}
