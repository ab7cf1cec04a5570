// What the tests share: the real server, a stand-in model that says what a test tells it to, and a browser.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { on, once } from "node:events";
import { existsSync } from "node:fs";
import { cp, mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { json } from "node:stream/consumers";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const BINARY = resolve(process.env.FLOWACT_BINARY ?? here("../../target/debug/flowact"));
const CHROMIUM =
  process.env.CHROMIUM ??
  process.env.PATH.split(delimiter)
    .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)))
    .find(existsSync);

/** Speaks Chat Completions. `next()` gives the next request, which stays open until the test answers it. */
export async function startModel() {
  const server = createServer();
  const requests = on(server, "request");
  await once(server.listen(0, "127.0.0.1"), "listening");
  async function next() {
    const [request, response] = (await requests.next()).value;
    const { messages } = await json(request);
    const send = (chunk) => response.write(`data: ${JSON.stringify(chunk)}\n\n`);
    const say = (content) => send({ choices: [{ delta: { content } }] });
    response.setHeader("content-type", "text/event-stream");
    return {
      messages,
      prompt: messages.at(-1).content,
      closed: once(response, "close"),
      say,
      think: (reasoning_content) => send({ choices: [{ delta: { reasoning_content } }] }),
      finish(text = "") {
        say(text);
        send({ choices: [{ delta: {}, finish_reason: "stop" }], usage: { prompt_tokens: 12, completion_tokens: 7 } });
        response.end("data: [DONE]\n\n");
      },
      /** Each tool is a name, or a name and its arguments. */
      callTools(...tools) {
        const calls = tools.map((tool, index) => {
          const [name, given = {}] = [tool].flat();
          return { index, id: `call-${index}`, function: { name, arguments: JSON.stringify(given) } };
        });
        send({ choices: [{ delta: { tool_calls: calls } }] });
        this.finish();
      },
      refuse(message) {
        response.writeHead(400, { "content-type": "application/json" }).end(JSON.stringify({ error: { message } }));
      },
    };
  }
  return {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    next,
    stop: () => server.close().closeAllConnections(),
  };
}

async function startServer(folder, env, port) {
  const args = ["serve", "--listen", `127.0.0.1:${port}`, "--flows", "flows", "--model", "openai/stand-in"];
  const child = spawn(BINARY, args, { cwd: folder, env });
  const exited = once(child, "exit");
  let log = "";
  const url = await new Promise((listening, failed) => {
    exited.then(() => failed(new Error(`the server stopped: ${log}`)), failed);
    for (const output of [child.stdout, child.stderr]) {
      output.on("data", (text) => {
        log += text;
        const found = log.match(/http:\/\/127\.0\.0\.1:\d+(?=\D)/);
        if (found) listening(found[0]);
      });
    }
  });
  return { url, kill: () => child.kill("SIGKILL") && exited };
}

let launched;
after(async () => (await launched)?.close());

/** Starts a server and a model that end with the test. `config` is the text of `flowact.toml`. */
export async function startStage(t, { env, config = "" } = {}) {
  const [model, folder] = [await startModel(), await mkdtemp(join(tmpdir(), "flowact-"))];
  const settings = { OPENAI_BASE_URL: model.url, ...env };
  let server;
  t.after(async () => {
    await server?.kill();
    model.stop();
    await rm(folder, { recursive: true });
  });
  await writeFile(join(folder, "flowact.toml"), config);
  await cp(here("flows"), join(folder, "flows"), { recursive: true });
  server = await startServer(folder, settings, 0);
  async function restart() {
    await server.kill();
    server = await startServer(folder, settings, new URL(server.url).port);
  }
  return { url: server.url, model, folder, restart };
}

/** A browser's context that ends with the test. */
export async function openBrowser(t, options) {
  assert.ok(CHROMIUM, "Chromium is not on PATH: install it, or set CHROMIUM to its path");
  launched ??= chromium.launch({ executablePath: CHROMIUM });
  const context = await (await launched).newContext(options);
  t.after(() => context.close());
  return context;
}

/** A test with a server and a tab of its own. It also fails on a script error, or a request to any other server. */
export function pageTest(name, body, { env, config, context: options } = {}) {
  test(name, { timeout: 180_000 }, async (t) => {
    const { url, model, folder, restart } = await startStage(t, { env, config });
    const context = await openBrowser(t, { baseURL: url, ...options });
    const [page, mishaps] = [await context.newPage(), []];
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => mishaps.push(error.stack));
    page.on("console", (line) => /Content Security Policy|Trusted/.test(line.text()) && mishaps.push(line.text()));
    page.on("request", (request) => request.url().startsWith(url) || mishaps.push(request.url()));

    /** Sends a message from outside the page, and gives its run once that is accepted. */
    async function tell(address, data) {
      const [flow, id] = address.split("/").map(encodeURIComponent);
      return (await context.request.post(`/v1/flows/${flow}/instances/${id}/messages?wait=false`, { data })).json();
    }
    /** Sends a message from outside the page, has the model reply, and gives the run once it rests. */
    async function exchange(address, data, reply) {
      const [flow, id] = address.split("/").map(encodeURIComponent);
      const rested = context.request.post(`/v1/flows/${flow}/instances/${id}/messages`, { data });
      if (reply !== undefined) (await model.next()).finish(reply);
      return (await rested).json();
    }
    await body({ page, model, tell, exchange, restart, flowFile: (name) => join(folder, "flows", `${name}.yaml`) });
    assert.deepEqual(mishaps, []);
  });
}

export const button = (within, name) => within.getByRole("button", { name, exact: true });

/** Waits until the diagram shows the flow of that name in that state. */
export const lit = (page, name, state) => page.locator(`.shape[data-name="${name}"][data-state="${state}"]`).waitFor();

/** Waits until the conversation holds the text. */
export const said = (page, text) =>
  page.getByRole("region", { name: "Conversation" }).getByText(text).first().waitFor();

/** Waits until the conversation holds these texts and no others. */
export async function thread(page, texts) {
  const isShown = (wanted) =>
    JSON.stringify([...document.querySelectorAll(".thread .text")].map((text) => text.textContent)) === wanted;
  await page.waitForFunction(isShown, JSON.stringify(texts)).catch(() => {});
  assert.deepEqual(await page.locator(".thread .text").allTextContents(), texts);
}

export const details = (page) => page.getByRole("complementary", { name: "The chosen step" });

/** Waits until the element is within the window, and within each area that scrolls. */
export async function inSight(locator) {
  const share = (element) =>
    new Promise((seen) => new IntersectionObserver(([entry]) => seen(entry.intersectionRatio)).observe(element));
  // Each look takes a frame, and finds the element anew.
  for (let looks = 0; (await locator.evaluate(share)) < 0.95; looks++)
    assert.ok(looks < 1000, `${locator} is out of sight`);
}

export const status = (page, state) => page.locator(`.status[data-state="${state}"]`).first().waitFor();

export async function send(page, field, text) {
  await page.getByLabel(field, { exact: true }).fill(text);
  await page.keyboard.press("Enter");
}

export async function answer(page, choice) {
  await page.getByRole("radiogroup", { name: "approved" }).getByLabel(choice).check();
  await button(page, "Answer").click();
}
