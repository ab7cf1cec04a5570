// Small pieces that several views share.

import { fill, h, uniqueId } from "../dom.js";
import { ago, reason } from "../format.js";
import { icon } from "./icons.js";
import { emphasise } from "./value.js";

/** @import { Child } from "../dom.js" */
/** @import { IconName } from "./icons.js" */

/** How long a button that has just appeared ignores clicks, which were meant for the one that was there before. */
const SETTLING = 700;

/**
 * @param {Status} status
 * @param {string} [words]
 */
export function statusBadge(status, words = status) {
  return h("span", { class: "status", "data-state": status }, words);
}

/** @param {number} moment */
export function timeAgo(moment) {
  const date = new Date(moment);
  return h("time", { datetime: date.toISOString(), title: date.toLocaleString() }, ago(moment));
}

/** @param {Fault} fault */
export function faultNote({ code, message, path }) {
  const heading = h("div", "row", icon("alert"), h("strong", {}, code), path && h("code", {}, path));
  return h("div", "fault", heading, h("div", "text", message));
}

/**
 * @param {IconName} name
 * @param {string} title
 * @param {...Child} content
 */
export function emptyState(name, title, ...content) {
  return h("div", "empty", h("div", "tile", icon(name)), h("h2", {}, title), ...content);
}

/**
 * A control with its label, and a hint beneath.
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  control.id = uniqueId();
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  const note = hint && h("small", { id: `${control.id}-hint` }, ...emphasise(hint));
  return h("div", "field", h("label", { for: control.id }, label), control, note);
}

/**
 * A button that rests while its work goes on, and says why if the work fails.
 * @param {IconName | null} name
 * @param {string} label
 * @param {() => Promise<unknown>} work
 */
export function actionButton(name, label, work) {
  const button = h("button", { type: "button", click }, name && icon(name), label);
  async function click() {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    await work().catch(toast);
    button.ariaDisabled = null;
  }
  return button;
}

/**
 * Shows or hides an action's button.
 * @param {HTMLElement} button
 * @param {boolean} isOffered
 */
export function offer(button, isOffered) {
  if (isOffered && button.hidden && button.isConnected) {
    button.ariaDisabled = "true";
    setTimeout(() => button.removeAttribute("aria-disabled"), SETTLING);
  }
  button.hidden = !isOffered;
}

/** @param {unknown} error */
export function toast(error) {
  if (error instanceof DOMException && error.name === "AbortError") return;
  const close = h("button", { class: "quiet", type: "button" }, "Dismiss");
  const note = h("div", { class: "toast", role: "alert" }, icon("alert"), h("span", "text", reason(error)), close);
  close.addEventListener("click", () => note.remove());
  document.querySelector(".toast")?.remove();
  document.body.append(note);
  addEventListener("hashchange", () => note.remove(), { once: true });
}

/**
 * Makes a form do the work when it is submitted, once at a time. Returns the element that tells of a failure.
 * @param {HTMLFormElement} form
 * @param {(choice: string) => Promise<unknown>} work Given the value of the button that was pressed.
 */
export function onSubmit(form, work) {
  const problem = h("p", { class: "problem", role: "alert" });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    fill(problem);
    await work(event.submitter?.getAttribute("value") ?? "").catch((error) => {
      fill(problem, reason(error));
      problem.scrollIntoView({ block: "nearest" });
    });
    form.ariaBusy = null;
  });
  return problem;
}

/**
 * A modal form, which closes when `submit` succeeds. One that is `required` cannot be dismissed.
 * @param {{title: string, content: Child[], action: string, submit: () => Promise<unknown>, required?: boolean, harmful?: boolean}} options
 */
export function openDialog({ title, content, action, submit, required, harmful }) {
  const heading = h("h2", { id: uniqueId() }, title);
  const form = h("form", "stack", heading, ...content);
  const dialog = h("dialog", { "aria-labelledby": heading.id }, form);
  const dismiss = !required && h("button", { type: "button", click: () => dialog.close() }, "Close");
  const problem = onSubmit(form, () => submit().then(() => dialog.remove()));
  form.append(problem, h("div", "row end", dismiss, h("button", harmful ? "harmful" : "primary", action)));
  dialog.addEventListener("close", () => (required ? dialog.showModal() : dialog.remove()));
  if (!required) addEventListener("hashchange", () => dialog.remove(), { once: true });
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Buttons of which one is chosen.
 * @param {string} label
 * @param {string[]} names
 * @param {(name: string) => void} chosen
 */
export function tabs(label, names, chosen) {
  const buttons = names.map((name) => h("button", { type: "button", role: "tab", click: () => choose(name) }, name));
  const element = h("div", { class: "tabs", role: "tablist", "aria-label": label }, ...buttons);
  /** @param {string} name */
  function choose(name) {
    for (const button of buttons) {
      button.ariaSelected = String(button.textContent === name);
      button.tabIndex = button.textContent === name ? 0 : -1;
    }
    chosen(name);
  }
  element.addEventListener("keydown", ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    const next = step && buttons.at((buttons.findIndex((button) => button.tabIndex === 0) + step) % buttons.length);
    if (!next) return;
    next.focus();
    next.click();
  });
  return { element, choose };
}

/**
 * A scrolling area that follows growing content, until the reader scrolls up.
 * @param {HTMLElement} content
 * @param {boolean} following
 */
export function followingScroller(content, following) {
  const element = h("div", { class: "scroller", tabindex: 0, role: "region", "aria-label": "Conversation" }, content);
  let lastTop = 0;
  element.addEventListener("scroll", () => {
    if (element.scrollHeight - element.scrollTop - element.clientHeight < 24) following = true;
    else if (element.scrollTop < lastTop) following = false;
    lastTop = element.scrollTop;
  });
  const observer = new ResizeObserver(() => following && element.scrollTo(0, element.scrollHeight));
  for (const watched of [content, element]) observer.observe(watched);
  return {
    element,
    follow() {
      following = true;
    },
  };
}

/**
 * A button that stays pressed.
 * @param {string} label
 * @param {boolean} on
 * @param {(on: boolean) => void} switched
 */
export function toggle(label, on, switched) {
  const button = h("button", { class: "quiet", type: "button", "aria-pressed": String(on) }, label);
  button.addEventListener("click", () => {
    on = !on;
    button.ariaPressed = String(on);
    switched(on);
  });
  return button;
}
