// A flow's diagram, lit by what a run has done.

import { fill, h, svg } from "../dom.js";
import { count, plural } from "../format.js";
import { toggle } from "../parts/widgets.js";
import { URGENCY } from "../run/activity.js";
import { draw } from "./draw.js";

/** @import { Shape } from "./draw.js" */
/** @import { Doings } from "../run/activity.js" */

const MARGIN = 8;
/** A diagram shrinks to the width that it has, but not below this scale unless it is asked to. */
const LEGIBLE = 0.8;
/** A group of more members than these stays one stack. */
const MOST_MEMBERS = 24;
/** These call one child at a time, so the order of the calls tells which arrows were taken. */
const IN_TURN = ["branching", "circular", "generator_critic", "graph", "sequential"];

export class Diagram {
  /** @type {Shape[]} */
  #shapes = [];
  #drawn = "";
  /** The shape at work that was last brought into sight. @type {Shape | undefined} */
  #followed;
  #canvas;
  #fit;
  #flow;
  #outline;
  #pick;

  /**
   * @param {string} flow
   * @param {Outline} outline
   * @param {(matches: (path: string) => boolean, state: string | undefined) => void} [pick] Told which flows a clicked shape stands for.
   */
  constructor(flow, outline, pick) {
    this.#flow = flow;
    this.#outline = outline;
    this.#pick = pick;
    this.#canvas = h("div", { class: "diagram", role: "group", "aria-label": `Diagram of ${flow}`, tabindex: 0 });
    this.#fit = toggle("Fit", false, (on) => this.#canvas.classList.toggle("fitted", on));
    new ResizeObserver(() => this.#offerFit()).observe(this.#canvas);
    const lights = ["running", "waiting", "done", "failed"].map((state) => h("span", { "data-state": state }, state));
    this.element = h("div", "pane", this.#canvas, h("div", "legend", ...lights, this.#fit));
    this.#draw(outline);
  }

  /** @param {Outline} outline */
  #draw(outline) {
    if (JSON.stringify(outline) === this.#drawn) return;
    this.#drawn = JSON.stringify(outline);
    const [root, pick] = [draw(outline, this.#flow), this.#pick];
    this.#shapes = [root];
    for (const shape of this.#shapes) {
      this.#shapes.push(...shape.children.values());
      shape.head.role = pick ? "button" : "img";
      shape.head.ariaLabel = shape.label;
      if (!pick) continue;
      const picked = () => pick((path) => this.#find(path).includes(shape), shape.element.dataset.state);
      shape.head.tabIndex = 0;
      shape.head.addEventListener("click", picked);
      shape.head.addEventListener("keydown", ({ key }) => (key === "Enter" || key === " ") && picked());
    }
    const [width, height] = [root.width + 2 * MARGIN, root.height + 2 * MARGIN];
    const picture = svg("svg", { viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}` }, root.element);
    picture.style.maxWidth = `${width}px`;
    picture.style.setProperty("--legible", `${width * LEGIBLE}px`);
    fill(this.#canvas, picture);
    this.#offerFit();
  }

  #offerFit() {
    const canvas = this.#canvas;
    this.#fit.hidden = canvas.clientWidth >= this.#shapes[0].width * LEGIBLE;
    // The start of a wide diagram is at its middle.
    if (!this.#followed) canvas.scrollLeft = (canvas.scrollWidth - canvas.clientWidth) / 2;
  }

  /**
   * The flow's own shape, last, and before it the frame of its group if it has one.
   * @param {string} path `FLOW/ID/CHILD`
   */
  #find(path) {
    let found = [this.#shapes[0]];
    for (const name of path.split("/").slice(2)) {
      const children = found.at(-1)?.children;
      // Copies of one child that work side by side are named `CHILD#2` and so on.
      const [own, each] = [children?.get(name) ?? children?.get(name.replace(/#[^#]*$/, "")), children?.get("*")];
      const member = each?.kind === "" && each.children.get(name);
      found = own ? [own] : each && member ? [each, member] : each ? [each] : [];
    }
    return found;
  }

  /** @param {Map<string, Doings>} activity */
  light(activity) {
    const paths = [...activity.keys()].map((path) => path.split("/").slice(2));
    this.#draw(withMembers(this.#outline, paths));
    /** @type {Map<Shape, {calls: number, urgency: number, moves: string[]}>} */
    const lit = new Map();
    for (const [path, { calls, light, moves }] of activity) {
      for (const shape of this.#find(path)) {
        const sum = lit.get(shape) ?? { calls: 0, urgency: 0, moves: [] };
        if (IN_TURN.includes(shape.kind)) sum.moves.push(...moves);
        lit.set(shape, { ...sum, calls: sum.calls + calls, urgency: Math.max(sum.urgency, URGENCY.indexOf(light)) });
      }
    }
    /** @type {(shape: Shape | undefined) => string} */
    const stateOf = (shape) => URGENCY[(shape && lit.get(shape)?.urgency) ?? -1] ?? "unvisited";
    for (const shape of this.#shapes) {
      const { calls = 0, moves = [] } = lit.get(shape) ?? {};
      shape.element.dataset.state = stateOf(shape);
      shape.tally.textContent = calls > 1 ? `×${count(calls)}` : "";
      shape.head.ariaLabel = `${shape.label}, ${stateOf(shape)}, ${plural(calls, "call")}`;
      for (const { element, edge } of shape.arrows) {
        const [from, to] = [edge.from, edge.to].map((name) =>
          name === null ? null : stateOf(shape.children.get(name)),
        );
        const isTaken = IN_TURN.includes(shape.kind)
          ? moves.includes(`${edge.from ?? ""}>${edge.to ?? ""}`)
          : from !== "unvisited" && to !== "unvisited" && (to !== null || from === "done");
        element.classList.toggle("unvisited", !isTaken);
      }
    }
    this.#follow(
      ["running", "waiting", "failed"]
        .map((state) => this.#shapes.findLast((shape) => stateOf(shape) === state))
        .find(Boolean),
    );
  }

  /**
   * Scrolls only when the work moves on, so that the reader can look around meanwhile.
   * @param {Shape | undefined} shape
   */
  #follow(shape) {
    if (!shape || shape === this.#followed || !this.#canvas.isConnected) return;
    this.#followed = shape;
    const [box, view] = [shape.head.getBoundingClientRect(), this.#canvas.getBoundingClientRect()];
    this.#canvas.scrollBy({
      left: box.left < view.left || box.right > view.right ? (box.left + box.right - view.left - view.right) / 2 : 0,
      top: box.top < view.top || box.bottom > view.bottom ? (box.top + box.bottom - view.top - view.bottom) / 2 : 0,
    });
  }
}

/**
 * The outline in which each group's `*` is a frame around the members that the run has called.
 * @param {Outline} outline
 * @param {string[][]} paths Of the called flows, from this one down.
 * @returns {Outline}
 */
function withMembers(outline, paths) {
  const below = Map.groupBy(
    paths.filter((path) => path.length > 0),
    ([name]) => name,
  );
  const named = (/** @type {Outline} */ child, /** @type {string} */ name) =>
    withMembers(
      { ...child, name },
      (below.get(name) ?? []).map((path) => path.slice(1)),
    );
  const members = [...below.keys()].filter(
    (name) => name !== "on_error" && outline.children.every((child) => child.name !== name),
  );
  const isSpelt = outline.kind === "group" && members.length > 0 && members.length <= MOST_MEMBERS;
  const children = outline.children.map((child) =>
    child.name === "*" && isSpelt
      ? { ...child, kind: "", edges: [], children: members.map((name) => named(child, name)) }
      : named(child, child.name),
  );
  return { ...outline, children };
}
