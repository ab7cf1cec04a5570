// Looking into runs, and the inbox.

import assert from "node:assert/strict";
import { answer, button, details, lit, pageTest, said, send, status } from "./stage.js";

pageTest("the trace shows the exact prompt, the reply, tokens and state changes", async ({ page, model }) => {
  await page.goto("/#/flows/review");
  await send(page, "topic", "**tides**");
  (await model.next()).finish("A draft");
  await answer(page, "Yes");
  await lit(page, "review", "done");
  await page.getByRole("link", { name: "Trace" }).click();
  await page.getByRole("treeitem").first().waitFor();

  await page.getByRole("tree").focus();
  await page.keyboard.press("ArrowDown");
  await details(page).getByRole("heading", { name: "writer" }).waitFor();
  await page.keyboard.press("ArrowRight");
  await details(page).getByText("12 in, 7 out").waitFor();
  const texts = ["You write short notes.", "Write 50 plain words on **tides**.", "A draft"];
  assert.deepEqual(await details(page).locator(".verbatim .text").allTextContents(), texts);

  await page.reload();
  await details(page).getByText("You write short notes.").waitFor();
  await page.getByRole("tab", { name: "Conversation" }).click();
  await page.getByRole("button", { name: /^editor, human, done/ }).click();
  await details(page).getByRole("heading", { name: "editor" }).waitFor();
});

pageTest("a step shows what it wrote to its state, or why it failed", async ({ page, model, tell }) => {
  const done = await tell("chat/one", { text: "Hello" });
  (await model.next()).finish("Hi");
  await page.goto(`/#/runs/${done.run}/timeline`);
  await details(page).getByText("history gained 2 items").waitFor();

  const failed = await tell("review/two", { topic: "tides" });
  (await model.next()).refuse("no such model");
  await page.goto(`/#/runs/${failed.run}/timeline`);
  await status(page, "failed");
  await page.getByLabel("Kind of step").selectOption("Errors");
  await page.getByRole("treeitem", { name: /@model/ }).click();
  await details(page).getByText("no such model").waitFor();
});

pageTest("a fork goes its own way from another reply, or from the same step", async ({ page, model, tell }) => {
  const { run } = await tell("review/one", { topic: "tides" });
  (await model.next()).finish("The first draft");
  async function fork() {
    await page.goto(`/#/runs/${run}`);
    await said(page, "Send this? The first draft");
    await page.getByRole("link", { name: "writer" }).click();
    await button(page, "Fork here").click();
  }
  await fork();
  await page.getByLabel("This step", { exact: true }).selectOption("Give it another reply");
  await page.getByLabel("The model's reply").fill("My own draft");
  await page.getByLabel("New instance's id").fill("two");
  await button(page, "Fork").click();
  await page.getByRole("heading", { name: "review/two" }).waitFor();
  await said(page, "Send this? My own draft");

  await fork();
  await button(page, "Fork").click();
  (await model.next()).finish("Another draft");
  await said(page, "Send this? Another draft");
});

pageTest("the inbox counts open questions, and takes their answers", async ({ page, model, tell }) => {
  await tell("review/one", { topic: "tides" });
  (await model.next()).finish("A draft");
  await page.goto("/");
  await page.getByRole("link", { name: "Inbox 1" }).click();
  await page.getByText("Send this? A draft").waitFor();
  await answer(page, "Yes");
  await page.getByText("No open questions").waitFor();
  await page.getByRole("link", { name: "Inbox", exact: true }).waitFor();
  await page.getByRole("link", { name: "Watch the run" }).click();
  await lit(page, "publish", "done");
});

pageTest("a long conversation shows its latest turns, and earlier ones on request", async ({ page, tell }) => {
  const { run } = await tell("ticks/one", { rounds: 150 });
  await page.goto(`/#/runs/${run}`);
  await lit(page, "ticks", "done");
  await page.getByRole("button", { name: "tick, sleep, done, 150 calls" }).waitFor();
  await button(page, "Show earlier turns (50)").click();
  assert.equal(await page.locator(".turn").count(), 150);
});

pageTest("runs are listed a page at a time, and filtered", async ({ page, model, tell }) => {
  await tell("chat/first", { text: "Hello" });
  (await model.next()).refuse("no such model");
  await Promise.all(Array.from({ length: 55 }, (_, id) => tell(`wide/${id}`, { calls: 1 })));
  await page.goto("/#/runs");
  await button(page, "Show more").click();
  await page.getByRole("link", { name: "chat/first" }).waitFor();
  assert.equal(await page.locator("tbody tr").count(), 56);
  await page.getByLabel("Filter by status").selectOption("failed");
  await page.waitForFunction(() => document.querySelectorAll("tbody tr").length === 1);
  await page.getByText("no such model").waitFor();
});

pageTest("a run of 10,000 calls is scrolled and searched, with few rows on the page", async ({ page, tell }) => {
  const { run } = await tell("wide/one", { calls: 10_000 });
  await page.goto(`/#/runs/${run}`);
  await page.getByRole("button", { name: "each, fixed_reply, done, 10,000 calls" }).waitFor();
  await page.getByRole("tab", { name: "Timeline" }).click();
  await page.getByText("10,001 steps").waitFor();
  await page.getByRole("tree").hover();
  await page.mouse.wheel(0, 5000 * 32);
  await page.getByRole("treeitem", { name: /^5005 / }).click();
  await details(page).getByText("item-5005").waitFor();
  assert.ok((await page.locator("*").count()) < 2000);

  await page.keyboard.press("End");
  await details(page).getByText("item-9999").waitFor();
  await page.getByLabel("Search the steps").fill("item-7654");
  await page.getByText("2 of 10,001 steps").waitFor();
});
