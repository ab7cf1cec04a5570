// What surrounds every view: the navigation, the count of open questions, and the colour scheme.

import { call, Refusal } from "./api.js";
import { fill, h, refill } from "./dom.js";
import { forgetKey, storedKey } from "./key.js";
import { link } from "./links.js";
import { poll } from "./pacing.js";
import { icon, kindIcon } from "./parts/icons.js";

const SCHEME = "flowact.scheme";

/** Fired on `window` when this tab has opened or closed a question. */
export const QUESTIONS_CHANGED = "questionschanged";

export function createFrame() {
  const main = h("main", { tabindex: -1 });
  const [badge, flows] = [h("span", { class: "count", hidden: true }), h("div", "flow-links")];
  const away = h("div", { class: "away", role: "status" });
  const forget = iconButton("key", "Forget the API key", forgetKey);
  const sections = [
    h("a", { href: link(["flows"]) }, icon("flow"), "Flows"),
    h("a", { href: link(["runs"]) }, icon("runs"), "Runs"),
    h("a", { href: link(["inbox"]) }, icon("inbox"), "Inbox", badge),
    h("a", { href: link(["usage"]) }, icon("usage"), "Usage"),
  ];
  const logo = h("img", {
    src: new URL("icon.svg", import.meta.url).href,
    width: 26,
    height: 26,
    "aria-hidden": "true",
  });
  const nav = h(
    "nav",
    { class: "sidebar", "aria-label": "Main" },
    h("a", { class: "brand", href: link([]), "aria-label": "flowact" }, logo, h("span", {}, "flowact")),
    h("div", "sections", ...sections),
    flows,
    h("div", "tools", schemeSwitch(), forget),
  );
  const skip = h("button", { class: "skip", type: "button", click: () => main.focus() }, "Skip to the content");
  document.body.append(skip, nav, main, away);

  let current = "";
  const markCurrent = () => {
    for (const anchor of nav.querySelectorAll("a:not(.brand)")) {
      anchor.ariaCurrent = anchor.getAttribute("href") === current ? "page" : null;
    }
  };

  const showFlows = refill(flows);
  async function listFlows() {
    /** @type {Listing<FlowInfo>} */
    const { items } = await call(["flows"], { query: { limit: 100 } });
    showFlows(JSON.stringify(items), () =>
      items.map(({ name, kind }) =>
        h("a", { href: link(["flows", name]) }, kindIcon(kind, kind ? "flow" : "alert"), h("span", {}, name)),
      ),
    );
    markCurrent();
  }

  async function countQuestions() {
    try {
      /** @type {Listing<OpenQuestion>} */
      const { items, next } = await call(["questions"], { query: { limit: 99 } });
      badge.textContent = `${items.length}${next ? "+" : ""}`;
      badge.hidden = items.length === 0;
      fill(away);
    } catch (error) {
      if (!(error instanceof Refusal)) away.textContent ||= "The server cannot be reached. Trying again…";
    }
    forget.hidden = !storedKey();
  }

  forget.hidden = !storedKey();
  countQuestions();
  addEventListener(QUESTIONS_CHANGED, countQuestions);
  poll(countQuestions, new AbortController().signal);
  return {
    main,
    /**
     * Shows in the navigation where the user is.
     * @param {string} section
     * @param {string | undefined} name
     */
    mark(section, name) {
      current = section === "flows" && name ? link([section, name]) : link([section]);
      markCurrent();
      // The view reports a server that does not answer.
      listFlows().catch(() => {});
    },
  };
}

/**
 * @param {import("./parts/icons.js").IconName} name
 * @param {string} label
 * @param {() => void} click
 */
function iconButton(name, label, click) {
  return h("button", { class: "quiet", type: "button", title: label, "aria-label": label, click }, icon(name));
}

/** The page follows the system's scheme, unless the user has switched to the other one. */
function schemeSwitch() {
  const root = document.documentElement;
  root.style.colorScheme = localStorage.getItem(SCHEME) ?? "";
  return iconButton("scheme", "Switch between light and dark", () => {
    const opposite = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
    root.style.colorScheme = root.style.colorScheme === opposite ? "" : opposite;
    localStorage.setItem(SCHEME, root.style.colorScheme);
  });
}
