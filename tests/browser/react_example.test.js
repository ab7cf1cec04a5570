// The page in examples/react_chat, against the catalogue's `support`.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { button, openBrowser, send, startStage } from "./stage.js";

const example = (file) => fileURLToPath(new URL(`../../examples/react_chat/${file}`, import.meta.url));

test("a user sends, reloads in mid-reply, stops, edits, and hears of a refund unasked", {
  timeout: 180_000,
}, async (t) => {
  const env = { SIGNING_KEY: "a secret for this test that is long enough" };
  const config = (await readFile(example("flowact.toml"), "utf8")).replace("http://127.0.0.1:3000", "*");
  const { url, model } = await startStage(t, { env, config });
  const login = spawn(process.execPath, [example("login.js")], { env: { ...env, FLOWACT_URL: url, PORT: "0" } });
  t.after(() => login.kill());
  const context = await openBrowser(t, { baseURL: String(await once(login.stdout, "data")).trim() });
  const page = await context.newPage();
  page.on("pageerror", (error) => assert.fail(error));
  const shows = (text) => page.getByText(text, { exact: true }).waitFor();
  const turns = () => page.locator("article p").allTextContents();

  await page.goto("/?user=ada");
  await send(page, "Message", "Tell me a story.");
  const story = await model.next();
  story.say("Once upon ");
  await shows("Once upon");
  await page.reload();
  await button(page, "Stop").waitFor();
  story.say("a time");
  await shows("Once upon a time");
  await button(page, "Stop").click();
  await Promise.all([story.closed, shows("Stopped")]);
  assert.deepEqual(await turns(), ["Tell me a story.", "Once upon a time"]);

  await button(page, "Edit").click();
  await send(page, "Message", "Refund 1001, please.");
  const triage = await model.next();
  assert.deepEqual(
    triage.messages.slice(1).map((turn) => turn.content),
    ["Refund 1001, please."],
  );
  triage.callTools("transfer_to_billing");
  (await model.next()).callTools(["refund", { order: 1001, reason: "It broke." }]);
  (await model.next()).finish("I have asked a supervisor.");
  await shows("I have asked a supervisor.");

  const { token } = await (await context.request.get("/session?user=mo&role=supervisor")).json();
  const headers = { Authorization: `Bearer ${token}` };
  let question;
  while (!question) [question] = (await (await context.request.get(`${url}/v1/questions`, { headers })).json()).items;
  assert.match(question.question, /"customer":"ada"/);
  await context.request.post(`${url}/v1/questions/${question.id}/answer`, { headers, data: { approved: true } });
  const result = await model.next();
  assert.match(result.prompt, /Order 1001 is now refunded/);
  result.finish("Your refund is on its way.");
  await shows("Your refund is on its way.");
  assert.deepEqual(await turns(), ["Refund 1001, please.", "I have asked a supervisor.", "Your refund is on its way."]);
});
