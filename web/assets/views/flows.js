// The flows that the server offers.

import { h } from "../dom.js";
import { hasWords } from "../format.js";
import { link } from "../links.js";
import { icon, kindIcon } from "../parts/icons.js";
import { pagedList } from "../parts/paged.js";
import { emphasise } from "../parts/value.js";

/** @param {Visit} visit */
export async function flowsView({ signal }) {
  const cards = h("div", "cards");
  const search = h("input", { type: "search", placeholder: "Find a flow", "aria-label": "Find a flow", input: narrow });
  const none = h("p", { class: "muted", hidden: true }, "No flow matches.");
  function narrow() {
    const all = [...cards.querySelectorAll("a")];
    for (const card of all) card.hidden = !hasWords(card.textContent, search.value);
    none.hidden = all.some((card) => !card.hidden);
  }
  const { more } = await pagedList({
    path: ["flows"],
    size: 1000,
    signal,
    parent: cards,
    render: card,
    changed: narrow,
  });
  const title = h(
    "div",
    {},
    h("h1", {}, "Flows"),
    h("p", "muted", "Choose one to see how it is built and to send it a message."),
  );
  return h("div", "page", h("header", "heading", title, search), cards, none, more);
}

/** @param {FlowInfo} flow */
function card({ name, kind, description, input, error }) {
  const fields = Object.keys(input?.properties ?? {}).map((field) => h("code", "chip", field));
  const title = h("div", {}, h("h2", {}, name), h("small", {}, error ? "does not load" : kind));
  return h(
    "a",
    { class: error ? "card broken" : "card", href: link(["flows", name]) },
    h("header", {}, h("div", "tile", error ? icon("alert") : kindIcon(kind)), title),
    h("p", {}, ...emphasise(error?.message.split("\n")[0] ?? description ?? "")),
    h("div", "row", ...fields),
  );
}
