// Requests to the server: JSON, event streams and refusals.

import { parseJson } from "./json.js";
import { askForKey, storedKey } from "./key.js";
import { pause, whenVisible } from "./pacing.js";

// Relative to this file, so that the page works wherever the router is mounted.
const BASE = new URL("../v1/", import.meta.url);
const RECONNECT_AFTER = 1500;

let hasReadData = false;

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */
/** @typedef {{method?: string, query?: Query, body?: unknown, headers?: Record<string, string>, signal?: AbortSignal}} Options */

/** The server's answer to a request that it would not carry out. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * Whether asking again would only be refused again.
 * @param {unknown} error
 */
export function isFinal(error) {
  return error instanceof Refusal && error.status !== 429 && error.status <= 500;
}

/** @param {unknown} error */
export function unlessMissing(error) {
  if (error instanceof Refusal && error.status === 404) return null;
  throw error;
}

/**
 * @param {string[]} path Segments below `/v1`, not yet escaped.
 * @param {Options} options
 */
async function request(path, { method = "GET", query = {}, body, headers, signal }) {
  const url = new URL(path.map(encodeURIComponent).join("/"), BASE);
  for (const [name, value] of Object.entries(query)) {
    if ((value ?? "") !== "") url.searchParams.set(name, String(value));
  }
  for (;;) {
    const key = storedKey();
    const sent = new Headers(headers);
    if (key) sent.set("Authorization", `Bearer ${key}`);
    if (body !== undefined) sent.set("Content-Type", "application/json");
    // Without `no-store`, a browser holds a request back while another to the same URL is streaming.
    const init = { method, headers: sent, body: JSON.stringify(body), signal };
    const response = await fetch(url, { ...init, cache: "no-store" }).catch((cause) => {
      throw signal?.aborted ? cause : new Error("The server cannot be reached. Is flowact serve still running?");
    });
    hasReadData ||= response.ok;
    if (response.ok) return response;
    if (response.status !== 401) {
      const refusal = await response.json().catch(() => null);
      throw new Refusal(response.status, refusal?.error?.message ?? `The server answered ${response.status}.`);
    }
    if (key === storedKey()) await askForKey();
    // The new key may be another tenant's, who must neither see what is shown nor send what was meant for the last.
    if (hasReadData) await new Promise(() => location.reload());
  }
}

/**
 * @template T
 * @param {string[]} path
 * @param {Options} [options]
 * @returns {Promise<T>}
 */
export async function call(path, options = {}) {
  const text = await (await request(path, options)).text();
  return /** @type {T} */ (parseJson(text || "null"));
}

/**
 * Starts or moves on a run, and returns without waiting for it.
 * @param {string[]} path
 * @param {unknown} body
 * @param {Options} [options]
 * @returns {Promise<Run>}
 */
export function post(path, body, options = {}) {
  return call(path, { ...options, method: "POST", query: { ...options.query, wait: false }, body });
}

/**
 * Reads a stream of events across lost connections and restarts of the server, until `hear` gives `true`.
 * `EventSource` would not do: it cannot send a key.
 * @param {string[]} path
 * @param {{query?: Query, signal: AbortSignal}} options
 * @param {(change: Change) => unknown} hear
 */
export async function follow(path, { query, signal: leaving }, hear) {
  while (!leaving.aborted) {
    // A browser has six connections to a server for all its tabs, so a hidden tab holds none.
    await whenVisible();
    const connection = new AbortController();
    const signal = AbortSignal.any([leaving, connection.signal]);
    document.addEventListener("visibilitychange", () => connection.abort(), { signal });
    addEventListener("online", () => connection.abort(), { signal });
    try {
      const response = await request(path, { query, signal, headers: { Accept: "text/event-stream" } });
      for await (const change of readEvents(response)) if ((await hear(change)) === true) return;
    } catch (error) {
      if (isFinal(error)) throw error;
    } finally {
      connection.abort();
    }
    await pause(RECONNECT_AFTER, leaving);
  }
}

/**
 * @param {Response} response
 * @returns {AsyncGenerator<Change, void>}
 */
async function* readEvents(response) {
  yield { type: "open" };
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let [unfinished, type, data] = ["", "", ""];
  for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
    const lines = read.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("data:")) data += line.slice(5);
      else if (line.startsWith("event:")) type = line.slice(6).trim();
      else if (line === "" && data) {
        if (type === "error") return;
        yield/** @type {Change} */ ({ type, data: parseJson(data) });
        [type, data] = ["", ""];
      }
    }
  }
}
