// Line icons, each one path on a square of 16.

import { svg } from "../dom.js";

const RING = "M8 1.8a6.2 6.2 0 1 0 0 12.4A6.2 6.2 0 0 0 8 1.8";

const PATHS = {
  agent: "M3 5.5h10V13H3zM8 5.5V2.5M6 8.5v1M10 8.5v1M1 8.5V10M15 8.5V10",
  alert: `${RING}M8 5v3.5M8 11v.1`,
  branching: "M8 14V9L3.5 3.5M8 9l4.5-5.5M3 6.5V3h3.5M13 6.5V3H9.5",
  chat: "M2.5 3h11v8H7.5L4.5 13.5V11h-2z",
  check: "M3 8.5l3.2 3.2L13 4.8",
  chevron: "M6 4l4 4-4 4",
  circular: "M13.2 7A5.3 5.3 0 0 0 3.5 5M2.8 9a5.3 5.3 0 0 0 9.7 2M3 2v3.3h3.3M13 14v-3.3H9.7",
  code: "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
  effect: "M9 1.8L3.5 9H8l-1 5.2L12.5 7H8z",
  edit: "M2.5 13.5l.7-3.2L11 2.5 13.5 5l-7.8 7.8zM9.5 4L12 6.5",
  erase: "M2.5 4.5h11M6 4.5V2.5h4v2M4 4.5l.6 9h6.8l.6-9",
  fixed_reply: "M6 3.5L2.5 7 6 10.5M2.5 7H10a3.5 3.5 0 0 1 3.5 3.5v2",
  flow: "M1.8 6h4v4h-4zM10.2 2h4v4h-4zM10.2 10h4v4h-4zM5.8 8H8M10.2 4H8v8h2.2",
  fork: "M4.5 2v12M4.5 11c0-3.5 7-2 7-6V2.5M9.3 4.5l2.2-2.2 2.2 2.2",
  group: "M1.8 2.5h8.5V8H5L3.3 9.7V8H1.8zM12.5 6h1.7v5.7h-1.5v1.8L11 11.7H6.5v-1.4",
  http: `${RING}M2 8h12M8 1.8c-3.3 3.5-3.3 8.9 0 12.4 3.3-3.5 3.3-8.9 0-12.4`,
  human: "M8 2.3a2.6 2.6 0 1 0 0 5.2 2.6 2.6 0 0 0 0-5.2M2.8 13.7c.4-5 10-5 10.4 0",
  inbox: "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.7h3l1-1.7H14",
  key: "M5.3 8a2.8 2.8 0 1 0 0 5.6 2.8 2.8 0 0 0 0-5.6M7.4 8.7L13.5 2.5M11.3 4.8l2 2",
  map: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  memory: "M3 4c0-2.6 10-2.6 10 0S3 6.6 3 4v8c0 2.6 10 2.6 10 0V4M3 8c0 2.6 10 2.6 10 0",
  model: "M8 1.8C8.6 5.6 10.4 7.4 14.2 8 10.4 8.6 8.6 10.4 8 14.2 7.4 10.4 5.6 8.6 1.8 8 5.6 7.4 7.4 5.6 8 1.8z",
  parallel: "M3.5 2.5v11M8 2.5v11M12.5 2.5v11",
  plus: "M8 3v10M3 8h10",
  resume: "M4.5 2.8v10.4L13 8z",
  runs: "M2 3.5h7M5 8h9M7.5 12.5H12",
  scheme: `${RING}v12.4M8 5h3M8 8h4M8 11h3`,
  send: "M14 2L2 6.8l5 2.2 2.2 5zM7 9l3-3",
  sequential: "M2 2h6v3H2zM5 6.5h6v3H5zM8 11h6v3H8z",
  sleep: `${RING}M8 4.7V8l2.3 1.5`,
  stop: "M4 4h8v8H4z",
  usage: "M2 13.5h12M4 11V8M8 11V3M12 11V6",
};

/** @typedef {keyof typeof PATHS} IconName */

/** Kinds and effects that share another's icon. @type {Map<string, IconName>} */
const ALIKE = new Map([
  ["ask", "send"],
  ["code_test", "code"],
  ["generator_critic", "circular"],
  ["mcp", "effect"],
  ["publish", "send"],
  ["question", "human"],
  ["remote", "send"],
  ["tell", "send"],
  ["tree_search", "branching"],
]);

/** @param {IconName} name */
export function icon(name) {
  const attributes = { class: "icon", viewBox: "0 0 16 16", width: 16, height: 16, "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: PATHS[name] }));
}

/**
 * @param {string} [kind] A flow's kind or an effect's name.
 * @param {IconName} [otherwise]
 */
export function kindIcon(kind = "", otherwise = "flow") {
  return icon(Object.hasOwn(PATHS, kind) ? /** @type {IconName} */ (kind) : (ALIKE.get(kind) ?? otherwise));
}
