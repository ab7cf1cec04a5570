// A flow's instances, the latest used first.

import { unlessMissing } from "../api.js";
import { h } from "../dom.js";
import { hasWords } from "../format.js";
import { instanceLink } from "../links.js";
import { poll } from "../pacing.js";
import { icon } from "../parts/icons.js";
import { pagedList } from "../parts/paged.js";
import { timeAgo, toast } from "../parts/widgets.js";

const SEARCHED = 1000;

/**
 * @param {string} flow
 * @param {AbortSignal} signal
 */
export async function pastChats(flow, signal) {
  const list = h("div", "list");
  const search = h("input", { type: "search", placeholder: "Find by title or id", "aria-label": "Find a chat" });
  const none = h("p", { class: "muted", hidden: true }, "No chat matches.");
  const section = h("section", "stack tight", h("header", "heading", h("h3", {}, "Past chats"), search), list, none);
  function narrow() {
    const rows = [...list.querySelectorAll("a")];
    for (const row of rows) row.hidden = !hasWords(row.title, search.value);
    list.hidden = rows.every((row) => row.hidden);
    [section.hidden, none.hidden] = [rows.length === 0, !list.hidden];
  }
  const render = (/** @type {InstanceInfo} */ { address, id, title, updated_at }) =>
    h(
      "a",
      { href: instanceLink(address), title: `${title ?? ""}\n${id}`.trim() },
      icon("chat"),
      h("span", {}, title ?? id),
      title && h("code", {}, id),
      timeAgo(updated_at),
    );
  const path = ["flows", flow, "instances"];
  const paged = await pagedList({
    path,
    query: { order: "recent" },
    size: 20,
    signal,
    parent: list,
    render,
    changed: narrow,
  }).catch(unlessMissing);
  if (!paged) return null;
  search.addEventListener("input", () => {
    narrow();
    paged.extend(SEARCHED).catch(toast);
  });
  poll(async () => section.isConnected && !search.value && paged.refresh(), signal);
  section.append(paged.more);
  return section;
}
