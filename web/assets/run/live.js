// What the server has told of one run, kept up to date.

import { call, follow, isFinal, post } from "../api.js";
import { reason } from "../format.js";
import { QUESTIONS_CHANGED } from "../frame.js";
import { pause, perFrame, poll, whenVisible } from "../pacing.js";
import { toast } from "../parts/widgets.js";

/** A long trace shows these steps while the rest is on its way. */
const FIRST_STEPS = 500;
const SENDS = ["ask", "tell", "publish"];

/** @param {Run} run */
export function hasEnded({ status }) {
  return status === "done" || status === "failed" || status === "cancelled";
}

export class LiveRun {
  /** The reply so far, by the server's indices. @type {Part[]} */
  parts = [];
  /** @type {Trace | undefined} */
  trace;
  /** The trace's steps by their keys. @type {Map<string, Span>} */
  spans = new Map();
  /** @type {Reach} */
  reach = { items: [], has_more: false };
  /** Whether a resume would be accepted, and whether the flow's file has changed since. */
  outlook = { resumable: false, outdated: false };
  /** Why the run can no longer be followed. @type {string | undefined} */
  lost;
  /** Counts the events after which the trace may differ. */
  #news = 0;
  /** Counts the run objects that were taken, so that a slow answer cannot replace a later one. */
  #settled = 0;
  #isStale = false;
  #withPrompts = false;
  #followsTrace = false;
  /** @type {(() => void)[]} */
  #watchers = [];
  #changed = perFrame(() => {
    for (const watcher of this.#signal.aborted ? [] : this.#watchers) watcher();
  });
  #signal;

  /**
   * @param {Run} info
   * @param {AbortSignal} signal Ends the following, and leaves the run alone.
   */
  constructor(info, signal) {
    /** @type {Run} */
    this.info = info;
    this.#signal = signal;
    this.checkResumable();
    const sends = () => this.parts.some((part) => part.type === "effect" && SENDS.includes(part.name));
    const isMoving = () => this.info.status === "running" || !this.reach.items.every(hasEnded);
    this.#keepReading(sends, isMoving, async () => {
      this.reach = await this.#read("reach");
    });
  }

  /**
   * Calls `watcher` now, and then once a frame while the run changes.
   * @param {() => void} watcher
   */
  watch(watcher) {
    this.#watchers.push(watcher);
    watcher();
  }

  /** @param {Change} change */
  hear({ type, data }) {
    if (type === "open") return this.#expectRetelling();
    if (type === "run") return this.settle(data);
    if (type === "item" && data.info) {
      this.#expectRetelling();
      return this.settle(data.info);
    }
    this.#dropStale();
    if (type === "item") this.parts = data.parts;
    if (type === "part") this.parts[data.index] = data.part;
    if (type === "delta") /** @type {Speech} */ (this.parts[data.index]).text += data.text;
    else this.#news += 1;
    if (type !== "item" && !hasEnded(this.info)) this.info = { ...this.info, status: "running" };
    this.#changed();
  }

  /** The parts are about to be told from the start. The old ones stay for a moment, or the page would blink. */
  #expectRetelling() {
    this.#isStale = true;
    pause(1000, this.#signal).then(() => this.#dropStale());
  }

  #dropStale() {
    if (!this.#isStale) return;
    [this.parts, this.#isStale] = [[], false];
    this.#changed();
  }

  /** @param {Run} info */
  settle(info) {
    const before = this.info;
    // Only the run object of a message's item is sure to have that message whole.
    this.info = { ...info, message: before.message ?? info.message };
    this.#settled += 1;
    if (info.status !== before.status || info.ended_at !== before.ended_at) {
      this.#news += 1;
      dispatchEvent(new Event(QUESTIONS_CHANGED));
      this.checkResumable();
    }
    this.#changed();
  }

  async refresh() {
    const before = this.#settled;
    /** @type {Run} */
    const info = await this.#read();
    if (this.#settled === before) this.settle(info);
  }

  async checkResumable() {
    const { status } = this.info;
    const hasBrokenOff = status === "failed" || status === "cancelled";
    if (hasBrokenOff) this.outlook = await this.#read("resumable").catch(() => this.outlook);
    this.#changed();
  }

  /** Follows the run's own stream, again whenever it is resumed. In a chat, the instance's stream does this. */
  async followAlone() {
    const signal = this.#signal;
    /** @param {unknown} error */
    const lose = (error) => {
      if (isFinal(error)) this.lost = reason(error);
      this.#changed();
    };
    /** When the run had ended, as its stream last told. `null` while that is open. @type {number | null | undefined} */
    let heardUpTo;
    this.watch(async () => {
      if (heardUpTo === null || heardUpTo === this.info.ended_at || this.lost) return;
      heardUpTo = null;
      await follow(["runs", this.info.run, "transcript"], { signal }, (change) => {
        this.hear(change);
        if (change.type === "run") heardUpTo = change.data.ended_at;
        return heardUpTo !== null;
      }).catch(lose);
    });
    await poll(
      () =>
        this.lost || this.info.status === "running"
          ? Promise.resolve()
          : this.refresh().then(() => this.checkResumable(), lose),
      signal,
    );
  }

  /** Keeps `trace` up to date from now on, without the prompts. */
  followTrace() {
    if (this.#followsTrace) return;
    this.#followsTrace = true;
    this.#keepReading(
      () => true,
      () => this.info.status === "running",
      async () => {
        const query = { inputs: this.#withPrompts };
        /** @type {Trace} */
        const first = await this.#read("trace", { ...query, limit: this.trace ? null : FIRST_STEPS });
        this.#take(first);
        if (first.next) this.#take(await this.#read("trace", query));
      },
    );
  }

  /** @param {Trace} trace */
  #take(trace) {
    [this.trace, this.spans] = [trace, new Map(trace.spans.map((span) => [span.call, span]))];
    if (this.info.status === "running" && !hasEnded(trace.run))
      this.info = { ...this.info, usage: trace.spans[0].usage };
    this.#changed();
  }

  /** From now on the trace has the prompts too, for a search. */
  includePrompts() {
    if (this.#withPrompts) return;
    this.#withPrompts = true;
    this.#news += 1;
    this.#changed();
  }

  /**
   * The step with its prompt or input.
   * @param {Span} span
   */
  async whole(span) {
    const after = this.trace?.spans.findIndex(({ call }) => call === span.call) ?? 0;
    /** @type {Trace} */
    let page = await this.#read("trace", { after, limit: 1 });
    // A branch that runs beside it may have pushed it down.
    if (page.spans[0]?.call !== span.call) page = await this.#read("trace", { after });
    return page.spans.find(({ call }) => call === span.call) ?? span;
  }

  /**
   * Reads after each piece of news, and now and then while something moves. A slow reading is made less often.
   * @param {() => boolean} isWanted
   * @param {() => boolean} isMoving
   * @param {() => Promise<void>} read
   */
  #keepReading(isWanted, isMoving, read) {
    let [isReading, readAt] = [false, -1];
    const isDue = () => (readAt !== this.#news || isMoving()) && isWanted() && !this.lost && !this.#signal.aborted;
    this.watch(async () => {
      if (isReading) return;
      for (isReading = true; isDue(); ) {
        await whenVisible();
        const [began, upTo] = [performance.now(), this.#news];
        try {
          await read();
          readAt = upTo;
        } catch (error) {
          if (isFinal(error)) return /** @type {{status: number}} */ (error).status === 404 || toast(error);
        }
        this.#changed();
        await pause(Math.max(400, 4 * (performance.now() - began)), this.#signal);
        for (let waits = 0; waits < 3 && readAt === this.#news && isMoving(); waits++) await pause(400, this.#signal);
      }
      isReading = false;
    });
  }

  /**
   * @template T
   * @param {string} [what]
   * @param {import("../api.js").Query} [query]
   * @returns {Promise<T>}
   */
  #read(what, query) {
    return call(["runs", this.info.run, ...(what ? [what] : [])], { query, signal: this.#signal });
  }

  /** @param {"cancel" | "stop"} how */
  async end(how) {
    await call(["runs", this.info.run, how], { method: "POST" });
    await this.refresh();
  }

  /** @param {boolean} current Under today's files. */
  async resume(current) {
    await post(["runs", this.info.run, "resume"], undefined, { query: { current: current || null } });
    await this.refresh();
  }
}
