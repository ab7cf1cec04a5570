// A chat with one instance of a flow, beside the flow's diagram. Without an id, the first message makes a new instance.

import { call, isFinal } from "../api.js";
import { fill, h } from "../dom.js";
import { reason } from "../format.js";
import { instanceLink, link } from "../links.js";
import { icon, kindIcon } from "../parts/icons.js";
import { emphasise } from "../parts/value.js";
import { followingScroller, openDialog, toast } from "../parts/widgets.js";
import { hasEnded } from "../run/live.js";
import { Chat } from "./chat.js";
import { composer } from "./composer.js";
import { pastChats } from "./past.js";
import { sidePane } from "./side.js";

/** @param {Visit} visit */
export async function instanceView({ parts: [, flow, givenId = ""], signal }) {
  let id = givenId;
  /** An instance outlives its flow's file. @type {unknown} */
  let absence;
  /** @type {Outline | null} */
  const outline = await call(["flows", flow], { signal }).catch((error) => {
    absence = error;
    return isFinal(error) ? null : Promise.reject(error);
  });
  const past = id ? null : await pastChats(flow, signal);
  if (!outline && !id && (!past || past.hidden)) throw absence;

  const [top, side] = [h("header", "top", heading(flow, id, outline)), sidePane(flow, outline, () => id, signal)];
  const form = composer({ flow, schema: outline?.input ?? null, id: () => id, sent });
  const chat = new Chat(
    {
      edit: form.edit,
      regenerate: form.regenerate,
      changed(run) {
        side.show(run);
        form.offerUrgency(run !== undefined && !hasEnded(run.info));
      },
    },
    signal,
  );
  const scroller = followingScroller(chat.element, id !== "");
  function follow() {
    chat.welcome = welcome(flow, outline, id);
    chat.follow(flow, id).catch(toast);
  }
  /** @param {string} target */
  function sent(target) {
    scroller.follow();
    if (id || signal.aborted) return;
    id = target;
    history.pushState(null, "", instanceLink(`${flow}/${id}`));
    fill(top, heading(flow, id, outline));
    follow();
  }
  if (id) follow();
  else fill(chat.element, welcome(flow, outline, id), past);

  const closed = h("div", "composer", h("pre", "notice text", `This flow takes no messages: ${reason(absence)}`));
  const talk = h("div", outline ? "pane" : "pane closed", scroller.element, outline ? form.element : closed);
  return h("div", "workspace", top, h("div", "split", talk, side.element));
}

/**
 * @param {string} flow
 * @param {string} id
 * @param {Outline | null} outline
 */
function heading(flow, id, outline) {
  const runs = h("a", { class: "button", href: link(["runs"], { flow, instance: id }) }, icon("runs"), "Runs");
  if (!id)
    return h("div", "row", h("h1", {}, flow), outline && h("code", "chip", outline.kind), h("div", "row push", runs));
  const erase = () =>
    openDialog({
      title: `Erase ${flow}/${id}?`,
      content: [
        h("p", "muted", "This cancels its unfinished runs, and deletes its state, messages and traces for good."),
      ],
      action: "Erase",
      harmful: true,
      async submit() {
        await call(["flows", flow, "instances", id], { method: "DELETE" });
        location.hash = link(["flows", flow]);
      },
    });
  const actions = [
    h("a", { class: "button", href: link(["flows", flow]) }, icon("plus"), "New"),
    runs,
    h("button", { type: "button", click: erase }, icon("erase"), "Erase"),
  ];
  const title = h("h1", {}, h("a", { href: link(["flows", flow]) }, flow), h("span", "slash", " / "), id);
  return h("div", "row", title, h("div", "row push", ...actions));
}

/**
 * What stands in an empty chat.
 * @param {string} flow
 * @param {Outline | null} outline
 * @param {string} id
 */
function welcome(flow, outline, id) {
  return h(
    "div",
    "empty",
    h("div", "tile", outline ? kindIcon(outline.kind) : icon("alert")),
    h("h2", {}, flow),
    outline?.description && h("p", {}, ...emphasise(outline.description)),
    outline && h("small", {}, `Send a message to start ${id ? `the instance ${id}` : "a new instance"}.`),
  );
}
