// One turn of a conversation: a model's words, a tool's call, a question, or another effect.

import { h } from "../dom.js";
import { count, elapsed, tokens } from "../format.js";
import { instanceLink, link } from "../links.js";
import { kindIcon } from "../parts/icons.js";
import { answerForm, showQuestion } from "../parts/question.js";
import { folded, showMessage, showProse, showText, showValue } from "../parts/value.js";
import { runBadge } from "./buttons.js";

/** @import { Child } from "../dom.js" */
/** @import { LiveRun } from "./live.js" */

const SHOWN_RECEIVERS = 5;

/**
 * @typedef {object} Turn
 * @property {Part} part
 * @property {Speech} [thought] The reasoning that led to the words.
 * @property {number} nth Counts this speaker's replies.
 * @property {boolean} isBusy
 * @property {Reach["items"]} sent The runs that it has caused.
 */

/**
 * All that is shown beside the speaker's name.
 * @param {Turn} turn
 * @param {LiveRun} run
 */
export function captionOf({ part, nth, isBusy }, { info, spans, parts }) {
  const [span, fork] = [spans.get(part.step ?? "?"), info.forked_from];
  const isSpeech = part.type === "text" || part.type === "reasoning";
  const wasCutOff = info.status === "cancelled" && (span ? span.output === null : part === parts.at(-1));
  const facts = [
    part.type === "effect" && part.name,
    isSpeech && nth > 1 && `turn ${nth}`,
    fork?.given && fork.at === part.step && "given in the fork",
    part.type !== "question" && !isBusy && elapsed(span?.started_at, span?.ended_at),
    span && tokens(span.usage),
    isSpeech && wasCutOff && "stopped",
    part.type === "question" && !part.open && part.answer === undefined && "closed",
  ];
  return facts.filter(Boolean).join(" · ");
}

/**
 * @param {Turn} turn
 * @param {LiveRun} run
 * @param {HTMLElement} caption
 * @returns {Child[]}
 */
export function showTurn(turn, run, caption) {
  const { speaker = run.info.address.split("/")[0], step } = turn.part;
  const words = speaker.replaceAll("/", " › ");
  // A tool's call is announced by a step that the timeline leaves out.
  const at = turn.part.type === "tool_call" ? step?.replace(/\/?@[^/]*$/, "") : step;
  const href = link(["runs", run.info.run, "timeline"], { at: at ?? "" });
  const name = step ? h("a", { href, title: "Show this step in the timeline" }, words) : h("strong", {}, words);
  return [avatar(turn.part, speaker), h("div", "said", h("header", {}, name, caption), ...showPart(turn, run))];
}

/**
 * The first letter, and the number that tells `agent1` from `agent2`, or else the kind's icon.
 * @param {Part} part
 * @param {string} speaker
 */
export function avatar(part, speaker) {
  const [first = "", ...rest] = speaker.slice(speaker.lastIndexOf("/") + 1);
  const initials = first.toUpperCase() + (rest.join("").match(/\d{1,2}$/)?.[0] ?? "");
  const isSpeech = part.type === "text" || part.type === "reasoning";
  const symbol = isSpeech ? initials : kindIcon(part.type === "effect" ? part.name : part.type, "effect");
  return h("div", { class: "avatar", "aria-hidden": "true" }, symbol);
}

/**
 * @param {Turn} turn
 * @param {LiveRun} run
 * @returns {Child[]}
 */
function showPart({ part, thought, sent, isBusy }, run) {
  switch (part.type) {
    case "reasoning":
      return [folded("Reasoning", () => showText(part.text))];
    case "text":
      return [
        thought && folded("Reasoning", () => showText(thought.text)),
        showProse(part.text),
        part.cut && h("p", "notice", "The token limit cut this reply off."),
      ];
    case "tool_call":
      return [
        folded(`Calls ${part.name}`, () =>
          h("div", "well", showValue({ arguments: part.arguments, ...(part.output && { result: part.output }) })),
        ),
        part.error && h("p", "problem", part.error),
      ];
    case "question": {
      const answer = part.answer !== undefined && h("div", "bubble", showMessage(part.answer));
      const form = isBusy && answerForm(part, () => run.refresh());
      return [h("div", isBusy ? "asking stack" : "stack", showQuestion(part), form, answer)];
    }
    case "effect":
      return [
        ...sent.slice(0, SHOWN_RECEIVERS).map((receiver) => showSending(receiver)),
        sent.length > SHOWN_RECEIVERS &&
          h("a", { href: link(["runs", run.info.run, "actors"]) }, `And ${count(sent.length - SHOWN_RECEIVERS)} more`),
        // The error that ended the run is told once, at the end.
        part.error !== run.info.error?.message && part.error && h("p", "problem", part.error),
      ];
    case "file":
      return [h("p", "muted", `A file of the type ${part.media_type}`)];
  }
}

/**
 * A message to an instance, and what came of it.
 * @param {Run} run The receiver's.
 * @param {string} [sender]
 */
export function showSending(run, sender) {
  const { address, message, output, error } = run;
  const row = (/** @type {string} */ name, /** @type {Child} */ content) => [h("dt", {}, name), h("dd", {}, content)];
  return h(
    "div",
    "well sending",
    h(
      "div",
      "row",
      h("span", "muted", sender ? `${sender} →` : "To"),
      h("a", { href: instanceLink(address) }, address),
      runBadge(run),
      h("a", { class: "push", href: link(["runs", run.run]) }, "Its run"),
    ),
    h(
      "dl",
      "fields",
      ...(message ? row("Message", showMessage(message)) : []),
      ...(output ? row("Reply", showMessage(output)) : []),
      ...(error ? row("Error", h("span", "problem", error.message)) : []),
    ),
  );
}
