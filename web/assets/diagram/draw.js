// Draws a flow's outline as nested boxes with arrows.

import { svg } from "../dom.js";
import { excerpt } from "../format.js";
import { kindIcon } from "../parts/icons.js";
import { arrange } from "./layers.js";

/** @import { Point } from "./layers.js" */

/**
 * One flow of the outline, as drawn.
 * @typedef {object} Shape
 * @property {SVGGElement} element
 * @property {SVGGElement} head What can be clicked.
 * @property {SVGTextElement} tally
 * @property {string} label
 * @property {number} width
 * @property {number} height
 * @property {Map<string, Shape>} children
 * @property {string} kind
 * @property {{element: SVGGElement, edge: Edge}[]} arrows
 */

const LEAF_HEIGHT = 48;
const HEADER = 38;
const PADDING = 16;
const LOOSE_ROW = 380;
const ruler = new OffscreenCanvas(1, 1).getContext("2d");

/**
 * @param {string} text
 * @param {string} font As in the style sheet.
 */
export function measure(text, font) {
  if (!ruler) return text.length * 8;
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  return Math.ceil(ruler.measureText(text).width);
}

/**
 * @param {Outline} outline
 * @param {string} name
 * @returns {Shape}
 */
export function draw(outline, name) {
  const children = new Map(outline.children.map((child) => [child.name, draw(child, child.name)]));
  const [title, isLeaf] = [excerpt(titleOf(name), 28), children.size === 0];
  const [titleWidth, kindWidth] = [measure(title, "600 13px"), measure(outline.kind, "11px")];
  const least = isLeaf ? Math.max(124, Math.max(titleWidth, kindWidth + 30) + 54) : titleWidth + kindWidth + 100;
  const body = drawBody(outline, children);
  const width = Math.max(least, body.width + 2 * PADDING);
  const height = isLeaf ? LEAF_HEIGHT : HEADER + body.height;

  const symbol = move(svg("g", "symbol", kindIcon(outline.kind)), {
    x: 13,
    y: (isLeaf ? LEAF_HEIGHT : HEADER) / 2 - 8,
  });
  const tally = svg("text", { class: "tally", x: width - 11, y: isLeaf ? 36 : 23 });
  const head = svg(
    "g",
    "head",
    svg("title", {}, [titleOf(name), outline.description].filter(Boolean).join(": ")),
    svg("rect", { class: "target", width, height: isLeaf ? height : HEADER, rx: 10 }),
    symbol,
    svg("text", { class: "name", x: 38, y: isLeaf ? 21 : 23.5 }, title),
    svg("text", { class: "kind", x: isLeaf ? 38 : 46 + titleWidth, y: isLeaf ? 36 : 23.5 }, outline.kind),
    tally,
  );
  const element = svg(
    "g",
    { class: `shape ${isLeaf ? "leaf" : "frame"}${name === "on_error" ? " rescue" : ""}`, "data-name": name },
    name === "*" && isLeaf && svg("rect", { class: "box", x: 5, y: 5, width, height, rx: 10 }),
    svg("rect", { class: "box", width, height, rx: 10 }),
    !isLeaf && svg("path", { class: "rule", d: `M1 ${HEADER}H${width - 1}` }),
    head,
    move(body.element, { x: (width - body.width) / 2, y: HEADER }),
  );
  return {
    element,
    head,
    tally,
    label: `${titleOf(name)}, ${outline.kind}`,
    kind: outline.kind,
    width,
    height,
    children,
    arrows: body.arrows,
  };
}

/** @param {string} name */
function titleOf(name) {
  if (/^\d+$/.test(name)) return `step ${name}`;
  return name === "*" ? "each" : name;
}

/**
 * The children that arrows join, and under them the others, such as tools and the error route.
 * @param {Outline} outline
 * @param {Map<string, Shape>} children
 */
function drawBody({ edges }, children) {
  const named = new Set(edges.flatMap(({ from, to }) => [from, to]));
  const joined = new Map([...children].filter(([name]) => named.has(name)));
  const graph = joined.size > 0 ? drawGraph(edges, joined) : { element: svg("g"), width: 0, height: 0, arrows: [] };
  const loose = [...children].filter(([name]) => !named.has(name)).map(([, shape]) => shape);

  /** @type {Shape[][]} */
  const rows = [];
  const widthOf = (/** @type {Shape[]} */ row) => row.reduce((sum, shape) => sum + shape.width + PADDING, -PADDING);
  for (const shape of loose) {
    const last = rows.at(-1);
    if (last && widthOf([...last, shape]) <= Math.max(LOOSE_ROW, graph.width)) last.push(shape);
    else rows.push([shape]);
  }
  const width = Math.max(graph.width, ...rows.map(widthOf));
  const element = svg("g", {}, move(graph.element, { x: (width - graph.width) / 2, y: 0 }));
  let y = graph.height + (rows.length > 0 ? PADDING : 0);
  for (const row of rows) {
    let x = (width - widthOf(row)) / 2;
    for (const shape of row) {
      element.append(move(shape.element, { x, y }));
      x += shape.width + PADDING;
    }
    y += Math.max(...row.map((shape) => shape.height)) + PADDING;
  }
  return { element, width, height: y, arrows: graph.arrows };
}

/**
 * @param {Edge[]} edges
 * @param {Map<string, {element: SVGGElement, width: number, height: number}>} children
 */
export function drawGraph(edges, children) {
  const [names, shapes, dot] = [[...children.keys()], [...children.values()], { width: 0, height: 0 }];
  const wanted = edges.map(({ from, to, label }) => {
    const text = excerpt(label.replace(/\{\{\s*|\s*\}\}/g, "").replace(/\s+/g, " "), edges.length > 2 ? 30 : 40);
    return {
      from: from === null ? 0 : names.indexOf(from) + 1,
      to: to === null ? names.length + 1 : names.indexOf(to) + 1,
      label: text ? { width: measure(text, "11px") + 14, height: 20 } : dot,
      text,
      whole: label,
    };
  });
  const { width, height, boxes, arrows: routes } = arrange([dot, ...shapes, dot], wanted);
  const arrows = wanted.map(({ from, to, label, text, whole }, place) => {
    const { points, label: middle } = routes[place];
    const tag = svg(
      "g",
      "tag",
      svg("title", {}, whole),
      svg("rect", { x: -label.width / 2, y: -10, ...label, rx: 10 }),
      svg("text", { y: 4 }, text),
    );
    const [line, head] = from === to ? loop(points) : [curve(points), arrowhead(points)];
    const tip = to <= names.length && svg("path", { class: "tip", d: head });
    const element = svg("g", "arrow", svg("path", { class: "line", d: line }), tip, text && move(tag, middle));
    return { element, edge: edges[place] };
  });
  const element = svg(
    "g",
    {},
    ...arrows.map((arrow) => arrow.element),
    ...shapes.map((shape, place) => move(shape.element, boxes[place + 1])),
    ...[boxes[0], boxes[boxes.length - 1]].map(({ x, y }) => svg("circle", { class: "port", cx: x, cy: y, r: 3.5 })),
  );
  return { element, width, height, arrows };
}

/**
 * A line that passes each point upright.
 * @param {Point[]} points
 */
function curve(points) {
  const pieces = points.slice(1).map(({ x, y }, place) => {
    const middle = (points[place].y + y) / 2;
    return `C${points[place].x} ${middle} ${x} ${middle} ${x} ${y}`;
  });
  return `M${points[0].x} ${points[0].y}${pieces.join("")}`;
}

/**
 * The line and the head of an arrow that leaves a box's right side and comes back to it.
 * @param {Point[]} points
 */
function loop([out, far, back]) {
  return [`M${out.x} ${out.y}H${far.x - 14}a14 14 0 0 0 0-28H${back.x}`, `M${back.x} ${back.y}l6 -3.5v7z`];
}

/** @param {Point[]} points */
function arrowhead(points) {
  const { x, y } = points[points.length - 1];
  const back = (points.findLast((point) => point.y !== y)?.y ?? 0) < y ? -6 : 6;
  return `M${x} ${y}l-3.5 ${back}h7z`;
}

/**
 * @param {SVGGElement} element
 * @param {Point} to
 */
export function move(element, { x, y }) {
  element.setAttribute("transform", `translate(${x} ${y})`);
  return element;
}
