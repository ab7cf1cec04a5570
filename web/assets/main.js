// Shows the view that the address names.

import { fill, h } from "./dom.js";
import { reason } from "./format.js";
import { createFrame } from "./frame.js";
import { currentPlace, link } from "./links.js";
import { emptyState } from "./parts/widgets.js";
import { flowsView } from "./views/flows.js";
import { inboxView } from "./views/inbox.js";
import { instanceView } from "./views/instance.js";
import { runView } from "./views/run.js";
import { runsView } from "./views/runs.js";
import { usageView } from "./views/usage.js";

const frame = createFrame();
let visit = new AbortController();

/** @param {Visit} place */
function open(place) {
  const [section = "flows", name] = place.parts;
  frame.mark(section, name);
  if (section === "flows") return name ? instanceView(place) : flowsView(place);
  if (section === "runs") return name ? runView(place) : runsView(place);
  if (section === "inbox") return inboxView(place);
  if (section === "usage") return usageView(place);
  throw new Error("There is no such page.");
}

/** @param {unknown} error */
function failure(error) {
  const again = h("button", { type: "button", click: show }, "Try again");
  const home = h("a", { class: "button", href: link([]) }, "All flows");
  return emptyState("alert", "This cannot be shown", h("pre", "reason", reason(error)), h("div", "row", again, home));
}

async function show() {
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  frame.main.ariaBusy = "true";
  const view = await (async () => open({ ...currentPlace(), signal }))().catch(failure);
  if (signal.aborted) return;
  fill(frame.main, view);
  frame.main.ariaBusy = "false";
  frame.main.scrollTo(0, 0);
  document.title = [view.querySelector("h1")?.textContent, "flowact"].filter(Boolean).join(" · ");
  // On a phone, focus in a field would cover the view with a keyboard.
  const first = matchMedia("(pointer: fine)").matches ? view.querySelector("[data-first]") : null;
  (first instanceof HTMLElement ? first : frame.main).focus({ preventScroll: true });
}

addEventListener("hashchange", show);
// A link to the present address opens it afresh, as a link to any other does.
addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("a")?.href === location.href) show();
});
show();
