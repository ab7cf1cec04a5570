// A question for a person, with the form for its answer.

import { post } from "../api.js";
import { h } from "../dom.js";
import { QUESTIONS_CHANGED } from "../frame.js";
import { isFields } from "../json.js";
import { schemaForm } from "./form.js";
import { folded, showProse, showText } from "./value.js";

/** Keeps an argument's field apart from those of the answer. */
const ARGUMENT = "arguments.";

/**
 * An approval's words hold the tool's whole message, which must be shown to the letter.
 * @param {Question} question
 */
export function showQuestion({ question, tool, role }) {
  return h(
    "div",
    "stack tight",
    tool ? h("p", {}, "Allow ", h("code", {}, tool.name), "?") : showProse(question),
    tool && folded("All that the tool is sent", () => showText(question)),
    role && h("small", {}, `For the role ${role}`),
  );
}

/**
 * @param {Question} question
 * @param {() => unknown} answered
 */
export function answerForm({ id, schema, tool }, answered) {
  const given = isFields(tool?.arguments) ? Object.entries(tool.arguments) : [];
  const { arguments: _, ...verdict } = schema.properties ?? {};
  const properties = {
    ...Object.fromEntries(given.map(([name, value]) => [ARGUMENT + name, fieldFor(name, value)])),
    ...verdict,
  };
  return schemaForm({
    schema: given.length > 0 ? { ...schema, properties } : schema,
    name: () => id,
    values: given.length > 0 ? Object.fromEntries(given.map(([name, value]) => [ARGUMENT + name, value])) : undefined,
    isOpen: true,
    buttons: [h("button", "primary", "Answer")],
    async submit(fields) {
      const answer = Object.fromEntries(Object.entries(fields).filter(([name]) => !name.startsWith(ARGUMENT)));
      if (given.length > 0)
        answer.arguments ??= Object.fromEntries(
          given.map(([name, value]) => [name, amended(value, fields[ARGUMENT + name])]),
        );
      await post(["questions", id, "answer"], answer);
      dispatchEvent(new Event(QUESTIONS_CHANGED));
      await answered();
    },
  }).element;
}

/**
 * @param {string} title
 * @param {unknown} value
 * @returns {Schema}
 */
function fieldFor(title, value) {
  return typeof value === "string" ? { title, type: "string", format: "code" } : { title };
}

/**
 * A text box changes the ends of lines, which is no change by the person.
 * @param {unknown} before
 * @param {unknown} entered
 */
function amended(before, entered) {
  if (typeof before !== "string") return entered;
  return before.replace(/\r\n?/g, "\n") === (entered ?? "") ? before : (entered ?? "");
}
