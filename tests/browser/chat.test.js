// Talking to an instance.

import assert from "node:assert/strict";
import { answer, button, lit, pageTest, said, send, status, thread } from "./stage.js";

pageTest("a reply streams in, and is still there after a reload", async ({ page, model }) => {
  await page.goto("/");
  await page.getByRole("main").getByRole("link", { name: /^chat/ }).click();
  await send(page, "text", "Hello there");
  const request = await model.next();
  assert.equal(request.prompt, "Hello there");
  request.say("Good mor");
  await said(page, "Good mor");
  await lit(page, "chat", "running");
  request.finish("ning");
  await lit(page, "chat", "done");

  await page.reload();
  await said(page, "Hello there");
  await said(page, "Good morning");
  assert.equal(await page.getByText("Good morning").count(), 1);
  await page.getByRole("tab", { name: "State" }).click();
  await page.getByRole("tabpanel", { name: "State" }).getByText("Good morning").waitFor();
});

pageTest("the form sends typed fields, and a question is answered in the chat", async ({ page, model }) => {
  await page.goto("/#/flows/review");
  await button(page, "Options").click();
  await page.getByLabel("tone").selectOption("warm");
  await page.getByLabel("words").fill("9");
  await page.getByLabel("tags").fill("[sea");
  await page.getByLabel("Instance id").fill("a b?#%é");
  await send(page, "topic", "tides");
  await page.getByRole("alert").getByText("tags must be JSON").waitFor();
  await page.getByLabel("tags").fill('["sea", 9007199254740993]');
  await button(page, "Send").click();
  const request = await model.next();
  assert.equal(request.prompt, "Write 9 warm words on tides #sea #9007199254740993.");
  request.finish("First draft");
  await lit(page, "editor", "waiting");
  await lit(page, "publish", "unvisited");
  await answer(page, "No");
  (await model.next()).finish("Second draft");
  await said(page, "Send this? Second draft");
  await answer(page, "Yes");
  await lit(page, "publish", "done");

  await page.reload();
  await page.getByRole("heading", { name: "review / a b?#%é" }).waitFor();
  await page.locator(".reply").getByText("Second draft").waitFor();
});

pageTest("a message that the server refuses says why, and stays in the form", async ({ page }) => {
  await page.goto("/#/flows/chat");
  await button(page, "JSON").click();
  await page.getByLabel("Fields as JSON").fill('{"txet": "Hello"}');
  await button(page, "Send").click();
  await page.getByRole("alert").getByText(/txet/).waitFor();
  assert.equal(await page.getByLabel("Fields as JSON").inputValue(), '{"txet": "Hello"}');
});

pageTest("a second message waits its turn", async ({ page, model }) => {
  await page.goto("/#/flows/chat/busy");
  await send(page, "text", "One");
  const first = await model.next();
  await said(page, "One");
  await send(page, "text", "Two");
  await status(page, "queued");
  first.finish("After one");
  const second = await model.next();
  await page.locator('.status[data-state="queued"]').waitFor({ state: "detached" });
  second.finish("After two");
  await said(page, "After two");
  const texts = await page.locator(".thread .text").allTextContents();
  assert.deepEqual(texts, ["One", "After one", "Two", "After two"]);
});

pageTest("a run is stopped, resumed, and resumed again after it fails", async ({ page, model }) => {
  await page.goto("/#/flows/chat");
  await send(page, "text", "Go on");
  const first = await model.next();
  first.say("Half a th");
  await said(page, "Half a th");
  await button(page, "Stop").click();
  await first.closed;
  await status(page, "cancelled");

  await button(page, "Resume").click();
  (await model.next()).refuse("no such model");
  await page.locator(".fault").getByText("no such model").waitFor();
  await lit(page, "chat", "failed");

  await button(page, "Resume").click();
  (await model.next()).finish("A whole thought");
  await said(page, "A whole thought");
  await lit(page, "chat", "done");
  assert.equal(await page.locator(".fault").count(), 0);
});

pageTest("a debate is a conversation, whose speakers stream side by side", async ({ page, model }) => {
  await page.goto("/#/flows/debate");
  await send(page, "topic", "Tea or coffee?");
  for (const round of [1, 2]) {
    const requests = [await model.next(), await model.next(), await model.next()];
    for (const [place, request] of requests.entries()) request.say(`View ${round}.${place}`);
    for (const place of requests.keys()) await said(page, `View ${round}.${place}`);
    for (const number of [1, 2, 3]) await lit(page, `agent${number}`, "running");
    for (const request of requests) request.finish(" Answer: tea");
  }
  await said(page, "3 of 3 agents agree");
  await lit(page, "vote", "done");
  await lit(page, "judge", "unvisited");
  const speakers = await page.locator(".turn header a").allTextContents();
  assert.deepEqual(
    speakers.sort(),
    [1, 1, 2, 2, 3, 3].map((number) => `panel › agent${number}`),
  );
});

pageTest("an agent's tool calls show in the chat, and side-by-side copies light one box", async ({ page, model }) => {
  await page.goto("/#/flows/helper");
  await send(page, "text", "Look twice");
  (await model.next()).callTools("lookup", "lookup");
  await said(page, "Calls lookup");
  await page.getByRole("img", { name: "lookup, fixed_reply, done, 2 calls" }).waitFor();
  (await model.next()).finish("Found it");
  await lit(page, "helper", "done");
});

pageTest("a question of an instance that was asked is answered where it holds up the run", async ({ page, model }) => {
  await page.goto("/#/flows/relay");
  await send(page, "topic", "tides");
  (await model.next()).finish("A draft");
  await answer(page, "Yes");
  await page.locator(".reply").getByText("A draft").waitFor();
});

pageTest("a chat goes on when the server is killed and comes back", async ({ page, model, restart }) => {
  await page.goto("/#/flows/chat");
  await send(page, "text", "Stay with me");
  (await model.next()).say("Lost words");
  await said(page, "Lost words");
  await restart();
  (await model.next()).finish("Still here");
  await thread(page, ["Stay with me", "Still here"]);
});

pageTest("an instance is listed, and erased", async ({ page, model, tell }) => {
  await tell("chat/old", { text: "Remember this" });
  (await model.next()).finish("Noted");
  await page.goto("/#/flows/chat");
  await page.getByRole("link", { name: /^Remember this/ }).click();
  await said(page, "Noted");
  await button(page, "Erase").click();
  await button(page.getByRole("dialog"), "Erase").click();
  await said(page, "Send a message to start a new instance.");
  await page.getByRole("link", { name: "Runs" }).first().click();
  await page.getByText("No runs yet").waitFor();
});
