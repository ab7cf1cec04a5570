// The instances that a run has reached, and the messages between them.

import { drawGraph, measure, move } from "../diagram/draw.js";
import { fill, h, refill, svg } from "../dom.js";
import { count, excerpt, plural } from "../format.js";
import { flowOf, instanceLink } from "../links.js";
import { URGENCY } from "./activity.js";
import { showSending } from "./parts.js";

/** @import { LiveRun } from "./live.js" */
/** @typedef {{from: string, run: Run}} Sending */

/** A flow with more instances than these is one frame of tiles, whose arrows stand for all of theirs. */
const MOST_BOXES = 4;
const TILE = { height: 22, gap: 4, letters: 9 };
const [HEADER, PADDING, MARGIN] = [34, 10, 8];
const SHOWN_MESSAGES = 50;

/** @param {LiveRun} run */
export function actorMap(run) {
  const canvas = h("div", { class: "diagram actors", role: "group", "aria-label": "Map of the actors", tabindex: 0 });
  const total = h("span", { class: "total", role: "status" });
  const lights = ["running", "waiting", "done", "failed"].map((state) => h("span", { "data-state": state }, state));
  const side = h("aside", { class: "pane side step-details", "aria-label": "Messages", tabindex: 0 });
  const [showMap, showSide] = [refill(canvas), refill(side)];
  let chosen = "";
  /** @param {Event} event */
  function choose({ target }) {
    const address = target instanceof Element ? target.closest("[data-address]")?.getAttribute("data-address") : "";
    chosen = address && address !== chosen ? address : "";
    update();
  }
  // Not on `click`, which would be lost if the map grew between press and release.
  canvas.addEventListener("pointerdown", choose);
  canvas.addEventListener("keydown", (event) => event.key === "Enter" && choose(event));

  function update() {
    if (!canvas.isConnected) return;
    const { items, has_more: hasMore } = run.reach;
    const addresses = new Map([run.info, ...items].map(({ run, address }) => [run, address]));
    const sendings = items.map((sent) => ({ from: addresses.get(sent.sent_by ?? "") ?? run.info.address, run: sent }));
    const runs = Map.groupBy([run.info, ...items], ({ address }) => address);
    showMap(items.length, () => [drawMap([...runs.keys()], sendings)]);
    fill(total, `${plural(runs.size, "instance")}, ${hasMore ? "the nearest " : ""}${plural(items.length, "message")}`);

    const related = sendings.filter(({ from, run }) => !chosen || from === chosen || run.address === chosen);
    const peers = new Set(related.flatMap(({ from, run }) => [from, run.address]));
    for (const actor of canvas.querySelectorAll("[data-address]")) {
      const address = actor.getAttribute("data-address") ?? "";
      const state = URGENCY[Math.max(...(runs.get(address) ?? []).map(({ status }) => URGENCY.indexOf(status)))];
      actor.setAttribute("data-state", state);
      actor.ariaLabel = `${address}, ${state}`;
      actor.ariaPressed = String(address === chosen);
      actor.classList.toggle("unrelated", chosen !== "" && address !== chosen && !peers.has(address));
    }
    const shown = related.slice(0, SHOWN_MESSAGES);
    showSide(JSON.stringify([chosen, related.length, shown.map(({ run }) => run.status)]), () => [
      h("h2", {}, chosen ? h("a", { href: instanceLink(chosen) }, chosen) : "All messages"),
      items.length === 0 && h("p", "muted", "This run has sent no message to another instance."),
      ...shown.map(({ from, run }) => showSending(run, from)),
      related.length > shown.length &&
        h("p", "muted", `And ${count(related.length - shown.length)} more. Choose an instance to see its own.`),
    ]);
  }
  run.watch(update);
  return { panes: [h("div", "pane", canvas, h("div", "legend", total, ...lights)), side], update };
}

/**
 * @param {string[]} addresses The first is the run's own.
 * @param {Sending[]} sendings
 */
function drawMap([root, ...others], sendings) {
  const [nodes, nodeOf] = [new Map([[root, drawBox(root)]]), new Map([[root, root]])];
  for (const [flow, members] of Map.groupBy(others, flowOf)) {
    const isCrowd = members.length > MOST_BOXES;
    if (isCrowd) nodes.set(flow, drawCrowd(flow, members));
    for (const address of members) {
      nodeOf.set(address, isCrowd ? flow : address);
      if (!isCrowd) nodes.set(address, drawBox(address));
    }
  }
  const ends = (/** @type {Sending} */ { from, run }) => ({
    from: nodeOf.get(from) ?? root,
    to: nodeOf.get(run.address) ?? root,
  });
  const bundles = [...Map.groupBy(sendings, (sending) => JSON.stringify(ends(sending))).values()];
  const edges = bundles.map((bundle) => ({ ...ends(bundle[0]), label: plural(bundle.length, "message") }));
  const graph = drawGraph([{ from: null, to: root, label: "" }, ...edges], nodes);
  const [width, height] = [graph.width + 2 * MARGIN, graph.height + 2 * MARGIN];
  const picture = svg("svg", { viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}` }, graph.element);
  Object.assign(picture.style, { maxWidth: `${width}px`, minWidth: `${width * 0.8}px` });
  return picture;
}

/**
 * @param {string} address
 * @param {{width: number, height: number}} size
 * @param {...SVGElement} labels
 */
function actor(address, size, ...labels) {
  const attributes = { class: "actor", role: "button", tabindex: 0, "data-address": address };
  return svg("g", attributes, svg("title", {}, address), svg("rect", { ...size, rx: size.height / 4 }), ...labels);
}

/** @param {string} address */
function idOf(address) {
  return address.slice(address.indexOf("/") + 1);
}

/** @param {string} address */
function drawBox(address) {
  const [id, flow] = [excerpt(idOf(address), 24), excerpt(flowOf(address), 28)];
  const size = { width: Math.max(96, measure(id, "600 13px") + 28, measure(flow, "11px") + 28), height: 46 };
  const x = size.width / 2;
  return {
    ...size,
    element: actor(address, size, svg("text", { class: "name", x, y: 20 }, id), svg("text", { x, y: 35 }, flow)),
  };
}

/**
 * @param {string} flow
 * @param {string[]} members
 */
function drawCrowd(flow, members) {
  const sorted = members.toSorted(new Intl.Collator("en", { numeric: true }).compare);
  // Ids that are alike differ at their ends.
  const labels = sorted
    .map((address) => [...idOf(address)])
    .map((id) => (id.length > TILE.letters ? ["…", ...id.slice(1 - TILE.letters)] : id).join(""));
  const size = { width: Math.max(...labels.map((label) => measure(label, "11px"))) + 12, height: TILE.height };
  const [across, down] = [size.width + TILE.gap, size.height + TILE.gap];
  const columns = Math.max(Math.ceil(160 / across), Math.round(Math.sqrt((1.5 * members.length * down) / across)));
  const width = columns * across - TILE.gap + 2 * PADDING;
  const height = HEADER + Math.ceil(members.length / columns) * down - TILE.gap + PADDING;
  const tiles = sorted.map((address, place) => {
    const tile = actor(address, size, svg("text", { x: size.width / 2, y: 15 }, labels[place]));
    return move(tile, { x: PADDING + (place % columns) * across, y: HEADER + Math.floor(place / columns) * down });
  });
  const title = svg("text", { class: "name", x: width / 2, y: 22 }, `${excerpt(flow, 20)} × ${count(members.length)}`);
  return { width, height, element: svg("g", "crowd", svg("rect", { width, height, rx: 10 }), title, ...tiles) };
}
