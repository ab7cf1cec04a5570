// An instance's transcript as one thread, which follows the instance's stream.

import { call, follow, unlessMissing } from "../api.js";
import { fill, h, refill } from "../dom.js";
import { elapsed, tokens } from "../format.js";
import { link } from "../links.js";
import { poll } from "../pacing.js";
import { icon } from "../parts/icons.js";
import { showProse, showText } from "../parts/value.js";
import { actionButton, offer } from "../parts/widgets.js";
import { runBadge, runButtons } from "../run/buttons.js";
import { opening, plainTurn, replies } from "../run/conversation.js";
import { hasEnded, LiveRun } from "../run/live.js";

const RUNS_AT_ONCE = 10;
const MOST_RUNS = 1000;

/**
 * @typedef {object} Entry
 * @property {LiveRun} run
 * @property {AbortController} life
 * @property {boolean} isOwn Whether a person sent its message.
 * @property {HTMLElement} message
 * @property {HTMLElement} reply
 * @property {{edit: HTMLElement, regenerate: HTMLElement}} buttons
 */

/**
 * @typedef {object} Host
 * @property {(latest: LiveRun | undefined) => void} changed Told of the run that is at work, or else was last.
 * @property {(run: Run) => void} edit
 * @property {(run: Run) => Promise<void>} regenerate
 */

export class Chat {
  element = h("div", "thread");
  /** Stands in the thread while that is empty. @type {HTMLElement | undefined} */
  welcome;
  /** By their runs' ids. @type {Map<string, Entry>} */
  #entries = new Map();
  /** The turns of a history from elsewhere. @type {HTMLElement[]} */
  #imported = [];
  /** @type {HTMLElement | undefined} */
  #earlier;
  /** @type {string[]} */
  #path = [];
  /** The earliest unfinished run. @type {LiveRun | undefined} */
  #active;
  #host;
  #signal;

  /**
   * @param {Host} host
   * @param {AbortSignal} signal
   */
  constructor(host, signal) {
    this.#host = host;
    this.#signal = signal;
    // The stream tells nothing of a run's start, and its first word may be long in coming.
    poll(async () => this.#active?.info.status === "queued" && this.#active.refresh(), signal, 500);
  }

  /**
   * Shows the instance from now on. Fails only if the server refuses that for good.
   * @param {string} flow
   * @param {string} id
   */
  async follow(flow, id) {
    this.#path = ["flows", flow, "instances", id];
    await follow([...this.#path, "events"], { query: { view: "all" }, signal: this.#signal }, (change) =>
      change.type === "reset" ? this.#load(null) : this.#hear(change),
    ).catch((error) => {
      this.#keepOnly([]);
      this.#arrange();
      throw error;
    });
  }

  /** @param {Change} change */
  #hear(change) {
    if (!change.data) return;
    if (change.type === "item" && change.data.info) this.#enter(change.data.info, change.data.role);
    this.#entries.get(change.data.run)?.run.hear(change);
    // A run that changes the state ends the chances of those before it.
    if (change.type === "run")
      for (const { run } of this.#entries.values()) if (run.outlook.resumable) run.checkResumable();
  }

  /**
   * Without a cursor, the latest runs take the place of all that is shown.
   * @param {string | null} after
   */
  async #load(after) {
    const limit = after ? RUNS_AT_ONCE : Math.min(MOST_RUNS, Math.max(RUNS_AT_ONCE, this.#entries.size));
    const query = { view: "all", order: "recent", limit, after };
    /** @type {Listing<Item> | null} */
    const page = await call([...this.#path, "transcript"], { query, signal: this.#signal }).catch(unlessMissing);
    const { items = [], next = null } = page ?? {};
    if (!after) this.#keepOnly(items);
    for (const item of items.filter(({ at }) => at !== undefined)) {
      if (item.info) this.#enter(item.info, item.role).run.settle(item.info);
      const reply = item.info ? { run: item.run, role: item.role, parts: [] } : item;
      this.#entries.get(item.run)?.run.hear({ type: "item", data: reply });
    }
    this.#imported = items.filter(({ at }) => at === undefined).map((item) => showImported(item, this.#path[1]));
    this.#earlier = next ? actionButton(null, "Show earlier messages", () => this.#load(next)) : undefined;
    this.#earlier?.classList.add("more");
    this.#arrange();
  }

  /** @param {Item[]} items */
  #keepOnly(items) {
    const ids = new Set(items.map(({ run }) => run));
    for (const [id, { life }] of this.#entries) if (!ids.has(id) && this.#entries.delete(id)) life.abort();
  }

  /**
   * @param {Run} info
   * @param {Item["role"]} role
   */
  #enter(info, role) {
    const known = this.#entries.get(info.run);
    if (known) return known;
    const life = new AbortController();
    const run = new LiveRun(info, AbortSignal.any([this.#signal, life.signal]));
    const buttons = {
      edit: actionButton("edit", "Edit", async () => this.#host.edit(run.info)),
      regenerate: actionButton("circular", "Regenerate", () => this.#host.regenerate(run.info)),
    };
    const reply = h("div", "visit", replies(run), footer(run, Object.values(buttons)));
    const entry = { run, life, isOwn: role === "user", message: opening(run), reply, buttons };
    this.#entries.set(info.run, entry);
    // Not before the rest of a page has been added, or each of its runs would count as the latest.
    run.watch(() => queueMicrotask(() => this.#arrange()));
    return entry;
  }

  #arrange() {
    const all = [...this.#entries.values()].sort((one, other) => one.run.info.accepted_at - other.run.info.accepted_at);
    // A message that has steered another run stands before the reply that they share.
    const byHost = Map.groupBy(
      all,
      ({ run: { info } }) => this.#entries.get(info.joined ?? "")?.run.info.run ?? info.run,
    );
    const hosts = all.filter(({ run }) => byHost.has(run.info.run));
    const thread = hosts.flatMap(({ run, reply }) => [
      ...(byHost.get(run.info.run) ?? []).map(({ message }) => message),
      reply,
    ]);
    fill(
      this.element,
      this.#earlier,
      ...this.#imported,
      ...thread,
      thread.length + this.#imported.length === 0 && this.welcome,
    );
    this.#active = all.find(({ run }) => !hasEnded(run.info))?.run;
    for (const entry of hosts) {
      offer(entry.buttons.edit, entry.isOwn && !this.#active);
      offer(entry.buttons.regenerate, entry.isOwn && !this.#active && entry === all.at(-1));
    }
    this.#host.changed(this.#active ?? hosts.at(-1)?.run);
  }
}

/**
 * @param {Item} item
 * @param {string} flow
 */
function showImported({ role, parts }, flow) {
  const words = parts.map((part) => ("text" in part ? part.text : "")).join("");
  return role === "user" ? h("div", "bubble", showText(words)) : plainTurn(flow, "imported", showProse(words));
}

/**
 * @param {LiveRun} run
 * @param {HTMLElement[]} buttons
 */
function footer(run, buttons) {
  const summary = h("span", "row");
  const show = refill(summary);
  run.watch(() => {
    const { status, accepted_at: start, ended_at: end, usage } = run.info;
    const figures = [elapsed(start, end), tokens(usage)].filter(Boolean).join(" · ");
    show(`${status} ${figures}`, () => [runBadge(run.info), figures]);
  });
  const trace = h("a", { class: "button", href: link(["runs", run.info.run, "timeline"]) }, icon("runs"), "Trace");
  const actions = [...runButtons(run, "stop"), ...buttons, trace];
  for (const quiet of [...buttons, trace]) quiet.classList.add("quiet");
  return h("footer", "row", summary, h("span", "row push", ...actions));
}
