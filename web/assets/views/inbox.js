// The questions that wait for a person, from all instances.

import { fill, h } from "../dom.js";
import { shortId } from "../format.js";
import { instanceLink, link } from "../links.js";
import { poll } from "../pacing.js";
import { icon } from "../parts/icons.js";
import { pagedList } from "../parts/paged.js";
import { answerForm, showQuestion } from "../parts/question.js";
import { emptyState } from "../parts/widgets.js";

/** @param {Visit} visit */
export async function inboxView({ signal }) {
  const [list, answered] = [h("div", "stack"), h("div", { role: "status", tabindex: -1 })];
  const none = emptyState(
    "inbox",
    "No open questions",
    h("p", {}, "When a run needs a person, its question appears here."),
  );

  /** @param {OpenQuestion} question */
  function render(question) {
    const { run, address } = question;
    const runLink = (/** @type {string} */ words) => h("a", { class: "push", href: link(["runs", run]) }, words);
    async function close() {
      card.hidden = true;
      fill(answered, h("p", "success row", icon("check"), `Answered ${address}.`, runLink("Watch the run")));
      answered.focus();
      await refresh();
    }
    const card = h(
      "article",
      "panel stack",
      h(
        "header",
        "row",
        icon("human"),
        h("a", { class: "plain", href: instanceLink(address) }, address),
        runLink(`Run ${shortId(run)}`),
      ),
      showQuestion(question),
      answerForm(question, close),
    );
    return card;
  }

  const changed = (/** @type {number} */ shown) => {
    none.hidden = shown > 0;
  };
  const { more, refresh } = await pagedList({ path: ["questions"], signal, parent: list, render, changed });
  poll(refresh, signal);
  const title = h(
    "div",
    {},
    h("h1", {}, "Inbox"),
    h("p", "muted", "Runs wait here for an answer, for as long as it takes."),
  );
  return h("div", "page narrow inbox", h("header", "heading", title), answered, list, none, more);
}
