// The control for one field of a JSON Schema.

import { h, uniqueId } from "../dom.js";
import { reason } from "../format.js";
import { parseJson } from "../json.js";

/** More choices than these go in a menu. */
const MOST_BUTTONS = 4;

/** @typedef {{element: HTMLElement & {value?: string}, read: () => unknown, write: (value: unknown) => void}} Control */

/**
 * A control that is left empty reads as `undefined`, so that the server applies the default.
 * @param {string} name
 * @param {Schema} schema
 * @param {boolean} required
 * @returns {Control}
 */
export function controlFor(name, schema, required) {
  const fallback = schema.default ?? "";
  const placeholder = typeof fallback === "string" ? fallback : JSON.stringify(fallback);
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : null);
  if (choices && required && choices.length <= MOST_BUTTONS) return choiceButtons(name, choices);
  if (choices) {
    const unset = h("option", {}, required ? "Choose…" : `Default${placeholder && `: ${wordFor(fallback)}`}`);
    unset.value = "";
    const element = h("select", { required }, unset, ...choices.map((choice) => h("option", {}, wordFor(choice))));
    return {
      element,
      read: () => choices[element.selectedIndex - 1],
      write(value) {
        element.selectedIndex = choices.indexOf(value) + 1;
      },
    };
  }
  if (schema.type === "integer" || schema.type === "number") {
    const step = schema.type === "integer" ? 1 : "any";
    const element = h("input", {
      type: "number",
      required,
      placeholder,
      step,
      min: schema.minimum,
      max: schema.maximum,
    });
    const read = () => (/^-?[1-9]\d*$/.test(element.value) ? parseJson(element.value) : element.valueAsNumber);
    return typed(element, read);
  }
  if (schema.type === "string") {
    const element = h("textarea", { class: schema.format === "code" && "mono", rows: 1, required, placeholder });
    return typed(
      element,
      () => element.value,
      (value) => (typeof value === "string" ? value : JSON.stringify(value)),
    );
  }
  const example = schema.type === "array" ? "[…] as JSON" : schema.type === "object" ? "{…} as JSON" : "JSON";
  const element = h("textarea", {
    class: "mono",
    rows: 1,
    required,
    placeholder: placeholder || example,
    spellcheck: "false",
  });
  return typed(element, () => (element.value.trim() ? readJson(name, element.value) : undefined));
}

/**
 * @param {HTMLInputElement | HTMLTextAreaElement} element
 * @param {() => unknown} read
 * @param {(value: unknown) => string} [spell]
 * @returns {Control}
 */
function typed(element, read, spell = JSON.stringify) {
  return {
    element,
    read: () => (element.value ? read() : undefined),
    write(value) {
      element.value = value === undefined ? "" : spell(value);
    },
  };
}

/**
 * @param {string} name
 * @param {unknown[]} choices
 * @returns {Control}
 */
function choiceButtons(name, choices) {
  const group = uniqueId();
  const radios = choices.map(() => h("input", { type: "radio", name: group, required: true }));
  const labels = radios.map((radio, place) => h("label", "button", radio, wordFor(choices[place])));
  const element = h("div", { class: "row choices", role: "radiogroup", "aria-label": name }, ...labels);
  return {
    element,
    read: () => choices[radios.findIndex(({ checked }) => checked)],
    write(value) {
      for (const [place, radio] of radios.entries()) radio.checked = choices[place] === value;
    },
  };
}

/** @param {unknown} choice */
function wordFor(choice) {
  if (typeof choice === "boolean") return choice ? "Yes" : "No";
  return typeof choice === "string" ? choice : JSON.stringify(choice);
}

/**
 * @param {string} name
 * @param {string} text
 */
export function readJson(name, text) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`${name} must be JSON, with text in double quotes: ${reason(error)}`);
  }
}
