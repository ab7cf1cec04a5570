// What stands beside a chat: the flow's diagram, lit by the latest run, the instance's state, or what is pending.

import { call, unlessMissing } from "../api.js";
import { Diagram } from "../diagram/diagram.js";
import { changeDetector, fill, h, refill } from "../dom.js";
import { poll } from "../pacing.js";
import { showValue } from "../parts/value.js";
import { tabs, toast } from "../parts/widgets.js";
import { activityOf } from "../run/activity.js";
import { readPending, showPending } from "./pending.js";

/** @import { LiveRun } from "../run/live.js" */

/**
 * @param {string} flow
 * @param {Outline | null} outline
 * @param {() => string} id
 * @param {AbortSignal} signal
 */
export function sidePane(flow, outline, id, signal) {
  const diagram = outline && new Diagram(flow, outline);
  const [panel, details] = [
    h("div", { class: "pane", role: "tabpanel" }),
    h("div", { class: "step-details", tabindex: 0 }),
  ];
  const showDetails = refill(details);
  /** @type {LiveRun | undefined} */
  let latest;
  const [lightsDiffer, runDiffers] = [changeDetector(), changeDetector()];

  async function read() {
    const [tab, path] = [panel.ariaLabel, ["flows", flow, "instances", id()]];
    if (tab === "State") {
      /** @type {{state: StateTree} | null} */
      const stored = id() ? await call(path, { signal }).catch(unlessMissing) : null;
      const none = h("p", "muted", "Nothing is kept yet. State is written when a run is done.");
      if (tab !== panel.ariaLabel) return;
      showDetails(JSON.stringify([stored?.state]), () => {
        const sections = stateSections(flow, stored?.state ?? {});
        return sections.length > 0 ? sections : [none];
      });
    } else if (tab === "Pending") {
      const pending = id() ? await readPending(path, signal) : { signals: [], delayed: [] };
      const awaited = latest?.info.status === "waiting" ? latest.info.signals : [];
      if (tab === panel.ariaLabel)
        showDetails(JSON.stringify([awaited, pending]), () => showPending(path, awaited, pending, read));
    }
  }
  const views = tabs("Beside the chat", [...(diagram ? ["Diagram"] : []), "State", "Pending"], (name) => {
    panel.ariaLabel = name;
    showDetails(name, () => []);
    fill(panel, name === "Diagram" ? diagram?.element : details);
    read().catch(toast);
  });
  views.choose(diagram ? "Diagram" : "State");
  poll(read, signal);
  return {
    element: h("aside", "pane side", h("div", "under", views.element), panel),
    /** @param {LiveRun | undefined} run */
    show(run) {
      latest = run;
      if (lightsDiffer(run, run?.info.status, run?.trace)) diagram?.light(run ? activityOf(run) : new Map());
      if (runDiffers(run, run?.info.status)) read().catch(toast);
      if (outline?.children.length) run?.followTrace();
    },
  };
}

/**
 * @param {string} flow
 * @param {StateTree} tree
 */
function stateSections(flow, { fields = {}, children = {} }) {
  return [{ path: flow, fields }, ...Object.entries(children).map(([path, fields]) => ({ path, fields }))].flatMap(
    ({ path, fields }) => {
      // Fields that start with a dot are the runtime's own.
      const own = Object.entries(fields).filter(([name]) => !name.startsWith("."));
      return own.length > 0 ? [h("div", "well", h("div", "caption", path), showValue(Object.fromEntries(own)))] : [];
    },
  );
}
