// The dialog that branches a run into a new instance.

import { post } from "../api.js";
import { h } from "../dom.js";
import { link } from "../links.js";
import { readJson } from "../parts/controls.js";
import { field, openDialog } from "../parts/widgets.js";

/**
 * @param {Run} run
 * @param {Span} span
 */
export function openFork(run, span) {
  const isModel = span.kind === "effect" && span.name === "model";
  const how = h("select", {}, h("option", {}, "Take it again"), span.call && h("option", {}, "Give it another reply"));
  const reply = h("textarea", { class: "mono", rows: 4, spellcheck: "false" });
  const completion = /** @type {ModelTurn | null} */ (span.output);
  reply.value = isModel ? (completion?.text ?? "") : JSON.stringify(span.output ?? {}, null, 2);
  const calls = h("textarea", { class: "mono", rows: 4, spellcheck: "false" });
  const hasCalls = isModel && completion?.tool_calls !== undefined;
  calls.value = JSON.stringify(completion?.tool_calls ?? [], null, 2);
  const replyRow = h(
    "div",
    "stack",
    field(isModel ? "The model's reply" : "The reply as JSON", reply),
    hasCalls && field("Its tool calls", calls, "As JSON. With `[]`, it calls none."),
  );
  const isGiven = () => how.selectedIndex > 0;
  replyRow.hidden = true;
  how.addEventListener("change", () => {
    replyRow.hidden = !isGiven();
  });
  const id = h("input", { placeholder: "Made up if left empty" });
  openDialog({
    title: `Fork at ${span.call || "the start"}`,
    content: [
      h(
        "p",
        "muted",
        "A new instance keeps what came before this step, and goes its own way from there. Later effects really run again. This run stays as it is.",
      ),
      field("This step", how),
      replyRow,
      field("New instance's id", id),
    ],
    action: "Fork",
    async submit() {
      const called = () => (hasCalls ? readJson("The tool calls", calls.value) : undefined);
      const given = () => (isModel ? { text: reply.value, tool_calls: called() } : readJson("The reply", reply.value));
      const body = { at: span.call, reply: isGiven() ? given() : undefined, id: id.value.trim() || undefined };
      location.hash = link(["runs", (await post(["runs", run.run, "fork"], body)).run]);
    },
  });
}
