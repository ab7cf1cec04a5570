// A form made from the JSON Schema of a message or an answer.

import { fill, h } from "../dom.js";
import { isFields } from "../json.js";
import { controlFor, readJson } from "./controls.js";
import { field, onSubmit, toggle } from "./widgets.js";

/** @import { Control } from "./controls.js" */

/** A flow that declares no input takes any fields, and most such flows read `text`. @type {Schema} */
const UNDECLARED = { properties: { text: { type: "string" } } };

/** What has been typed in each form, by its name. @type {Map<string, {values: (string | boolean)[], isJson: boolean}>} */
const drafts = new Map();

/**
 * @param {object} options
 * @param {Schema | null} options.schema
 * @param {() => string} options.name A later form of this name begins with what was typed in this one.
 * @param {HTMLElement[]} options.buttons
 * @param {(fields: Fields, choice: string) => Promise<unknown>} options.submit
 * @param {Fields} [options.values] What the fields begin with.
 * @param {boolean} [options.isOpen] Shows the optional fields as it does the others.
 * @param {HTMLElement} [options.extra] A further field, shown among the optional ones.
 */
export function schemaForm({ schema, name, buttons, submit, values, isOpen, extra }) {
  const { properties = {}, required = [] } = schema?.properties ? schema : UNDECLARED;
  const controls = Object.entries(properties).map(([name, type]) => {
    const control = controlFor(name, type, required.includes(name));
    const isMain = isOpen || required.includes(name) || Object.keys(properties).length === 1;
    return { ...control, name, isMain, row: field(type.title ?? name, control.element, type.description) };
  });
  const rows = (/** @type {boolean} */ main) => controls.filter(({ isMain }) => isMain === main).map(({ row }) => row);
  const optional = h(
    "div",
    { class: "optional", hidden: required.length > 0 || rows(false).length === 0 },
    ...rows(false),
    extra,
  );
  const fields = h("fieldset", "stack", ...rows(true), optional);
  const json = h("textarea", { class: "mono", spellcheck: "false" });
  const asJson = h("fieldset", { hidden: true, disabled: true }, field("Fields as JSON", json));
  const form = h("form", "stack schema-form", fields, asJson);

  const read = () =>
    asJson.hidden
      ? Object.fromEntries(controls.map(({ name, read }) => [name, read()]))
      : readJson("The message", json.value);
  /** @param {Fields} message */
  function write(message) {
    for (const control of controls) control.write(message[control.name]);
    [json.value, jsonStandsFor] = [JSON.stringify(message, null, 2), draft(controls)];
    remember();
  }
  const problem = onSubmit(form, async (choice) => {
    const message = read();
    if (!isFields(message)) throw new Error('The message must be a JSON object, such as {"text": "Hello"}.');
    const boxes = controls.flatMap(({ isMain, element }) =>
      isMain && element instanceof HTMLTextAreaElement ? [element] : [],
    );
    const [sent, nameThen] = [boxes.map(({ value }) => value), name()];
    await submit(message, choice);
    // The user may have typed on while the message was on its way.
    for (const [place, box] of boxes.entries())
      if (box.value.startsWith(sent[place])) box.value = box.value.slice(sent[place].length);
    drafts.delete(nameThen);
    remember();
  });

  /** The fields as they were when the JSON last agreed with them. Until they change, the JSON stays as it was typed. */
  let jsonStandsFor = "";
  const jsonSwitch = toggle("JSON", false, (on) => {
    if (on && draft(controls) !== jsonStandsFor) json.value = draft(controls);
    if (!on && json.value !== draft(controls)) takeOver(json.value, controls);
    jsonStandsFor = draft(controls);
    fields.hidden = fields.disabled = on;
    asJson.hidden = asJson.disabled = !on;
    fill(problem);
  });
  const options = toggle("Options", !optional.hidden, (on) => {
    optional.hidden = !on;
  });
  options.hidden = optional.childElementCount === 0;
  form.append(problem, h("div", "row", options, jsonSwitch, h("span", "row push", ...buttons)));

  const inputs = /** @type {HTMLInputElement[]} */ ([
    json,
    ...controls.flatMap(({ row }) => [...row.querySelectorAll("input, select, textarea")]),
  ]);
  const propertyOf = (/** @type {HTMLInputElement} */ input) => (input.type === "radio" ? "checked" : "value");
  function remember() {
    drafts.set(name(), { values: inputs.map((input) => input[propertyOf(input)]), isJson: !asJson.hidden });
  }
  const earlier = drafts.get(name());
  if (earlier?.values.length === inputs.length) {
    if (earlier.isJson) jsonSwitch.click();
    for (const [place, input] of inputs.entries()) Object.assign(input, { [propertyOf(input)]: earlier.values[place] });
  } else if (values) write(values);
  for (const event of ["input", "click"]) form.addEventListener(event, remember);
  // The browser cannot point at a mistake in a field that is hidden.
  optional.addEventListener("invalid", () => optional.hidden && options.click(), true);
  form.addEventListener("keydown", (event) => sendOnEnter(event, form));
  return { element: form, write };
}

/**
 * JSON that does not parse yet leaves the fields as they are.
 * @param {string} json
 * @param {(Control & {name: string})[]} controls
 */
function takeOver(json, controls) {
  try {
    const message = readJson("The message", json);
    if (isFields(message)) for (const { name, write } of controls) write(message[name]);
  } catch {}
}

/**
 * Enter sends prose, as in any chat. JSON has lines of its own, so there it takes Ctrl or Command too.
 * @param {KeyboardEvent} event
 * @param {HTMLFormElement} form
 */
function sendOnEnter(event, form) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  const inProse = event.target instanceof HTMLTextAreaElement && !event.target.matches(".mono");
  if (event.ctrlKey || event.metaKey || (inProse && matchMedia("(pointer: fine)").matches)) {
    event.preventDefault();
    form.requestSubmit();
  }
}

/**
 * What has been entered so far, as JSON. A field that does not parse yet is carried over as text.
 * @param {(Control & {name: string, isMain: boolean})[]} controls
 */
function draft(controls) {
  const entries = controls.map(({ name, isMain, element, read }) => {
    try {
      return [name, read() ?? (isMain ? "" : undefined)];
    } catch {
      return [name, element.value];
    }
  });
  return JSON.stringify(Object.fromEntries(entries), null, 2);
}
