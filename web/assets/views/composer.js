// The form under a chat, which sends a message once, however often that has to be tried.

import { call, post } from "../api.js";
import { h } from "../dom.js";
import { randomHex } from "../format.js";
import { schemaForm } from "../parts/form.js";
import { icon } from "../parts/icons.js";
import { field } from "../parts/widgets.js";

/** Of each message that may or may not have arrived, the instance and the idempotency key. @type {Map<string, {id: string, key: string}>} */
const unconfirmed = new Map();

/**
 * @param {object} options
 * @param {string} options.flow
 * @param {Schema | null} options.schema
 * @param {() => string} options.id Empty until the first message has made an instance.
 * @param {(id: string) => void} options.sent
 */
export function composer({ flow, schema, id, sent }) {
  const named = h("input", {
    placeholder: "Made up if left empty",
    pattern: "(?!\\.\\.?$)[^\\/]+",
    title: "Any name without a slash",
  });
  const extra = id() ? undefined : field("Instance id", named);
  /** The run whose message is being edited. @type {string | undefined} */
  let edited;
  const keep = h("button", { class: "link push", type: "button", click: () => edit(undefined) }, "Keep the old one");
  const note = h(
    "p",
    { class: "row editing", hidden: true },
    icon("edit"),
    "Sending takes back the old message and all after it. Effects are not undone.",
    keep,
  );
  const urgent = [
    h(
      "button",
      { value: "steer", title: "Hand it to the agent at work, before its next model call", hidden: true },
      "Steer",
    ),
    h("button", { value: "interrupt", title: "Stop the reply, and send this", hidden: true }, "Interrupt"),
  ];

  /**
   * @param {Fields} message
   * @param {string} whenBusy
   */
  async function send(message, whenBusy) {
    if (edited) await call(["flows", flow, "instances", id(), "rewind"], { method: "POST", body: { before: edited } });
    [edited, note.hidden] = [undefined, true];
    const wanted = id() || named.value.trim();
    const signature = JSON.stringify([flow, wanted, message]);
    const attempt = unconfirmed.get(signature) ?? { id: wanted || randomHex(5), key: randomHex(16) };
    unconfirmed.set(signature, attempt);
    const options = { query: { when_busy: whenBusy }, headers: { "Idempotency-Key": attempt.key } };
    await post(["flows", flow, "instances", attempt.id, "messages"], message, options);
    unconfirmed.delete(signature);
    extra?.remove();
    sent(attempt.id);
  }
  // Enter presses a form's first button.
  const buttons = [h("button", "primary last", "Send"), ...urgent];
  const form = schemaForm({ schema, name: () => `${flow}/${id()}`, buttons, submit: send, extra });
  const first = form.element.querySelector("fieldset:not([hidden]) :is(textarea, input, select)");
  first?.setAttribute("data-first", "");

  /** @param {Run | undefined} run */
  function edit(run) {
    [edited, note.hidden] = [run?.run, !run];
    form.write(run?.message ?? {});
    if (first instanceof HTMLElement) first.focus();
  }
  return {
    element: h("div", "composer", note, form.element),
    edit,
    /** @param {Run} run */
    async regenerate({ run, message = {} }) {
      edited = run;
      await send(message, "").catch((error) => {
        // Once it is rewound, the form is the only place that has the message.
        if (!edited) form.write(message);
        edited = undefined;
        throw error;
      });
    },
    /** @param {boolean} isBusy */
    offerUrgency(isBusy) {
      for (const button of urgent) button.hidden = !isBusy;
    },
  };
}
