// One run as a conversation: its message, who said what, and its reply.

import { fill, h, keptElements, refill } from "../dom.js";
import { count, shortId } from "../format.js";
import { isFields } from "../json.js";
import { link } from "../links.js";
import { icon } from "../parts/icons.js";
import { folded, showMessage, showValue } from "../parts/value.js";
import { faultNote } from "../parts/widgets.js";
import { hasEnded } from "./live.js";
import { avatar, captionOf, showTurn } from "./parts.js";

/** @import { Child } from "../dom.js" */
/** @import { LiveRun } from "./live.js" */
/** @import { Turn } from "./parts.js" */

const SHOWN_TURNS = 100;
const VOICES = 6;

/**
 * The run's message, and where it came from.
 * @param {LiveRun} run
 */
export function opening(run) {
  const element = h("div", "opening stack tight");
  const show = refill(element);
  run.watch(() => {
    const { message, sent_by: sender, forked_from: fork, joined } = run.info;
    const runLink = (/** @type {string} */ id, at = "") =>
      h("a", { href: at ? link(["runs", id, "timeline"], { at }) : link(["runs", id]) }, `run ${shortId(id)}`);
    show(`${Boolean(message)} ${joined} ${fork?.run}`, () => [
      fork &&
        h(
          "p",
          "origin",
          icon("fork"),
          h(
            "span",
            {},
            "Forked from ",
            runLink(fork.run, fork.at),
            " at ",
            h("code", {}, fork.at || "the start"),
            fork.given && ", which was given its reply",
          ),
        ),
      sender && h("p", "origin", icon("send"), h("span", {}, "Sent by ", runLink(sender))),
      message && h("div", "bubble", showMessage(message)),
      joined && h("small", "push", "Steered ", runLink(joined)),
    ]);
  });
  return element;
}

/**
 * All that follows the message.
 * @param {LiveRun} run
 */
export function replies(run) {
  const [list, ending] = [h("div", "turns"), h("div", { class: "ending", "aria-live": "polite" })];
  const [kept, showEnding] = [keptElements(), refill(ending)];
  let most = SHOWN_TURNS;
  const earlier = h("button", { class: "more", type: "button" });
  earlier.addEventListener("click", () => {
    most += SHOWN_TURNS;
    update();
  });

  /** @param {[string, Turn & {voice: number}]} entry */
  function elementOf([key, turn]) {
    const { part, thought, isBusy, sent, voice } = turn;
    const { element, show } = kept.get(key, () => h("article", { "data-voice": voice % VOICES }));
    const caption = kept.get(`${key} caption`, () => h("small"));
    element.className = `turn ${part.type}-turn`;
    element.ariaBusy = String(isBusy && part.type !== "question");
    const version =
      "text" in part ? [part.type, part.text, part.cut, thought?.text] : JSON.stringify([part, isBusy, sent]);
    show(version, () => showTurn(turn, run, caption.element));
    const words = captionOf(turn, run);
    caption.show(words, () => [words]);
    return element;
  }

  function update() {
    const turns = [...turnsOf(run)];
    const skipped = Math.max(0, turns.length - most);
    const shown = turns.filter(
      ([, { part, isBusy }], place) => place >= skipped || (isBusy && part.type === "question"),
    );
    earlier.textContent = `Show earlier turns (${count(skipped)})`;
    fill(list, skipped > 0 && earlier, ...shown.map(elementOf));
    kept.sweep();
    showEnding(JSON.stringify([run.lost, run.info.status, run.info.ended_at, hasEnded(run.info) && turns.length]), () =>
      showOutcome(run),
    );
  }

  run.watch(update);
  return h("section", "exchange", list, ending);
}

/**
 * The parts as turns, by keys that outlast a reconnection. A model's reasoning shares the turn of its words.
 * @param {LiveRun} run
 */
function turnsOf({ parts, info, spans, reach }) {
  /** @type {Map<string, Turn & {voice: number}>} */
  const turns = new Map();
  /** @type {Map<string | undefined, {voice: number, nth: number}>} */
  const speakers = new Map();
  const sendings = Map.groupBy(
    reach.items.filter(({ sent_by }) => sent_by === info.run),
    ({ step }) => step,
  );
  for (const [place, part] of parts.entries()) {
    const isSpeech = "text" in part;
    if (isSpeech && !part.text) continue;
    const key =
      "id" in part ? part.id : "tool_call_id" in part ? `call ${part.tool_call_id}` : (part.step ?? `part ${place}`);
    const [earlier, speaker] = [turns.get(key)?.part, speakers.get(part.speaker) ?? { voice: speakers.size, nth: 0 }];
    if (isSpeech) speakers.set(part.speaker, Object.assign(speaker, { nth: speaker.nth + (earlier ? 0 : 1) }));
    // Reasoning may be told after its words, if it was missed as it came.
    const [main, other] = part.type === "reasoning" && earlier?.type === "text" ? [earlier, part] : [part, earlier];
    const span = spans.get(part.step ?? "?");
    const isSpeaking = info.status === "running" && (span ? span.ended_at === null : place === parts.length - 1);
    // A question of an instance that was asked is closed only when the run next rests.
    const isBusy =
      "open" in part
        ? part.open && !hasEnded(info) && (part.step !== undefined || info.status === "waiting")
        : isSpeech && isSpeaking;
    const thought = other?.type === "reasoning" ? other : undefined;
    turns.set(key, { part: main, thought, ...speaker, isBusy, sent: sendings.get(part.step ?? "") ?? [] });
  }
  return turns;
}

/**
 * @param {LiveRun} run
 * @returns {Child[]}
 */
function showOutcome({ info: { status, output, error, joined, continued }, parts, lost }) {
  if (lost) return [h("p", "notice", lost)];
  if (status === "queued") return [h("p", "muted", "Queued behind an earlier run of this instance.")];
  if (status === "failed" && error) return [faultNote(error)];
  if (continued)
    return [
      h("p", "muted", "It goes on as ", h("a", { href: link(["runs", continued]) }, `run ${shortId(continued)}`), "."),
    ];
  if (status !== "done" || !output || joined) return [];
  const said = parts.flatMap((part) => (part.type === "text" && part.text ? [part.text.trim()] : []));
  const isSaid = typeof output.text === "string" && said.includes(output.text.trim());
  const { transcript } = output;
  const isDebate = Array.isArray(transcript) && transcript.every((turn) => isFields(turn) && "speaker" in turn);
  const rest = Object.entries(output).filter(
    ([name]) => !(name === "text" && isSaid) && !(name === "transcript" && isDebate),
  );
  const content = [
    rest.length > 0 && showMessage(Object.fromEntries(rest)),
    isDebate && (said.length > 0 ? folded("Transcript", () => showTranscript(transcript)) : showTranscript(transcript)),
  ];
  return content.some(Boolean) ? [h("div", "reply stack", h("strong", "row", icon("check"), "Reply"), ...content)] : [];
}

/**
 * What a `group` wrote, which also has the turns of members that are no models.
 * @param {Fields[]} transcript
 */
function showTranscript(transcript) {
  if (transcript.length > SHOWN_TURNS) return showValue(transcript);
  const speakers = [...new Set(transcript.map(({ speaker }) => speaker))];
  const turns = transcript.map(({ speaker, round, ...said }) =>
    plainTurn(String(speaker), round ? `round ${round}` : "", showMessage(said), speakers.indexOf(speaker)),
  );
  return h("div", "turns", ...turns);
}

/**
 * A turn that is no step of a run.
 * @param {string} speaker
 * @param {string} caption
 * @param {HTMLElement} content
 */
export function plainTurn(speaker, caption, content, voice = 0) {
  const header = h("header", {}, h("strong", {}, speaker), h("small", {}, caption));
  return h(
    "article",
    { class: "turn", "data-voice": voice % VOICES },
    avatar({ type: "text", text: "" }, speaker),
    h("div", "said", header, content),
  );
}
