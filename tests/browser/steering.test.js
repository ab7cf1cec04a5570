// Acting on a conversation: stop, steer, edit, approve, and what is typed meanwhile.

import assert from "node:assert/strict";
import { answer, button, inSight, lit, pageTest, said, send, status, thread } from "./stage.js";

const contents = (request) => request.messages.map(({ content }) => content);

pageTest("a stopped reply stays, marked as stopped, and the model knows of it", async ({ page, model }) => {
  await page.goto("/#/flows/chat/one");
  await send(page, "text", "Tell me all");
  (await model.next()).say("It began long");
  await said(page, "It began long");
  await button(page, "Stop").click();
  await page.locator(".turn header").getByText("stopped").waitFor();
  await send(page, "text", "Shorter, please");
  const request = await model.next();
  assert.match(contents(request).join("|"), /^Tell me all\|It began long.*\|Shorter, please$/s);
  request.finish("In short");
  await thread(page, ["Tell me all", "It began long", "Shorter, please", "In short"]);
  await page.reload();
  await thread(page, ["Tell me all", "It began long", "Shorter, please", "In short"]);
  await page.locator(".turn header").getByText("stopped").waitFor();
});

pageTest("a message steers the agent at work, or interrupts it", async ({ page, model }) => {
  await page.goto("/#/flows/helper/one");
  await send(page, "text", "Find a hotel");
  const first = await model.next();
  await page.getByLabel("text", { exact: true }).fill("With a pool");
  await button(page, "Steer").click();
  await said(page, "With a pool");
  first.callTools("lookup");
  const second = await model.next();
  assert.equal(second.prompt, "With a pool");
  second.finish("The Lido");
  await thread(page, ["Find a hotel", "With a pool", "The Lido"]);

  await send(page, "text", "Book it");
  const third = await model.next();
  await page.getByLabel("text", { exact: true }).fill("No, wait");
  await button(page, "Interrupt").click();
  await third.closed;
  (await model.next()).finish("Waiting");
  await thread(page, ["Find a hotel", "With a pool", "The Lido", "Book it", "No, wait", "Waiting"]);
});

pageTest("a message is edited, and a reply is regenerated", async ({ page, model, exchange }) => {
  for (const text of ["One", "Two", "Three"]) await exchange("chat/one", { text }, `After ${text}`);
  await page.goto("/#/flows/chat/one");
  await button(page, "Edit").nth(1).click();
  assert.equal(await page.getByLabel("text", { exact: true }).inputValue(), "Two");
  await send(page, "text", "Deux");
  const edited = await model.next();
  assert.deepEqual(contents(edited), ["One", "After One", "Deux"]);
  edited.finish("After Deux");
  await thread(page, ["One", "After One", "Deux", "After Deux"]);

  await button(page, "Regenerate").click();
  const again = await model.next();
  assert.deepEqual(contents(again), ["One", "After One", "Deux"]);
  again.finish("Anew");
  await thread(page, ["One", "After One", "Deux", "Anew"]);
});

pageTest("an approval shows the exact arguments, as fields that can be edited", async ({ page, model }) => {
  await page.goto("/#/flows/coder");
  await send(page, "text", "Is **this** 2**3 + 4**2?");
  (await model.next()).callTools(["python", { code: "print(2**3 + 4**2)", seconds: 5 }]);
  assert.equal(await page.getByLabel("code", { exact: true }).inputValue(), "print(2**3 + 4**2)");
  await page.getByLabel("code", { exact: true }).fill("print(2**3)");
  await answer(page, "Yes");
  const request = await model.next();
  assert.match(request.prompt, /changed the arguments.*ran print\(2\*\*3\)$/s);
  request.finish("So 2**3 + 4**2 is **24**.");
  await said(page, "So 2**3 + 4**2 is 24.");
  await said(page, "Is **this** 2**3 + 4**2?");
  assert.deepEqual(await page.locator(".text strong").allTextContents(), ["24"]);
});

pageTest(
  "an approval whose fields are left alone changes nothing, and a No has its reason in sight",
  async ({ page, model }) => {
    await page.goto("/#/flows/coder");
    await send(page, "text", "Go");
    (await model.next()).callTools(["python", { code: "a\r\nb" }]);
    await answer(page, "Yes");
    const request = await model.next();
    assert.equal(request.prompt, "ran a\r\nb");
    request.callTools(["python", { code: "rm" }]);
    await page.waitForFunction(() => document.querySelector(".asking textarea.mono")?.value === "rm");
    await page.getByLabel("reason").fill("Too risky");
    await answer(page, "No");
    assert.match((await model.next()).prompt, /declined.*Too risky/);
  },
);

pageTest("a reply that is JSON stays text, and a fence within a list is code", async ({ page, exchange }) => {
  await exchange("chat/one", { text: "One" }, '{"version": 1.10}');
  await exchange("chat/one", { text: "Two" }, "1. Run:\n   ```sh\n   ls\n     -l\n   ```\n2. Done");
  await page.goto("/#/flows/chat/one");
  await said(page, '{"version": 1.10}');
  assert.equal(await page.locator(".text pre").textContent(), "ls\n  -l");
});

for (const view of ["chat", "chat/named"]) {
  pageTest(`a message to ${view} whose answer was lost is sent again without a second run`, async ({ page, model }) => {
    await page.route("**/messages?*", async (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await page.goto(`/#/flows/${view}`);
    await send(page, "text", "Once");
    await page.getByRole("alert").getByText("cannot be reached").waitFor();
    const accepted = page.waitForResponse("**/messages?*");
    await page.keyboard.press("Enter");
    await accepted;
    assert.equal((await (await page.request.get("/v1/runs")).json()).items.length, 1);
    (await model.next()).finish("Heard");
    await thread(page, ["Once", "Heard"]);
  });
}

pageTest("what is typed outlasts a slow send, the JSON switch and a visit to the trace", async ({ page, model }) => {
  const held = new Promise((hold) => page.route("**/messages?*", hold));
  await page.goto("/#/flows/chat");
  const [text, json] = [page.getByLabel("text", { exact: true }), page.getByLabel("Fields as JSON")];
  await send(page, "text", "First");
  await page.keyboard.type("And then");
  await (await held).continue();
  (await model.next()).finish("Yes");
  await said(page, "Yes");
  assert.equal(await text.inputValue(), "And then");

  await button(page, "JSON").click();
  await json.fill('{"text": "And so", "unfinished": ');
  await button(page, "JSON").click({ clickCount: 2 });
  assert.equal(await json.inputValue(), '{"text": "And so", "unfinished": ');
  await json.fill('{"text": "And so"}');
  await button(page, "JSON").click();
  assert.equal(await text.inputValue(), "And so");

  await page.getByRole("link", { name: "Trace" }).click();
  await page.getByRole("tree").waitFor();
  await page.goBack();
  assert.equal(await text.inputValue(), "And so");
});

pageTest("a second click on Cancel does not resume the run", async ({ page, model, tell }) => {
  const { run } = await tell("chat/one", { text: "Go" });
  await model.next();
  await page.goto(`/#/runs/${run}`);
  const resumes = [];
  page.on("request", (request) => request.url().includes("/resume?") && resumes.push(request));
  // The click comes in the very frame in which Resume appears.
  await button(page, "Cancel").evaluate((cancel) => {
    const resume = cancel.nextElementSibling;
    new MutationObserver(() => resume.hidden || resume.click()).observe(resume, { attributeFilter: ["hidden"] });
  });
  await button(page, "Cancel").click();
  await button(page, "Resume").click({ trial: true });
  assert.deepEqual(resumes, []);
  await status(page, "cancelled");
});

pageTest(
  "a form's error is brought into sight",
  async ({ page }) => {
    await page.goto("/#/flows/review");
    await button(page, "Options").click();
    await page.getByLabel("tags").fill("[sea");
    await send(page, "topic", "tides");
    await inSight(page.getByRole("alert").getByText("tags must be JSON"));
  },
  { context: { viewport: { width: 800, height: 420 } } },
);

pageTest("an instance's signals and timers are shown, sent and withdrawn", async ({ page, exchange }) => {
  await exchange("porter/one", {});
  await page.request.post("/v1/flows/porter/instances/one/signals/letter", { data: { from: "Ada" } });
  await page.goto("/#/flows/porter/one");
  await page.getByRole("tab", { name: "Pending" }).click();
  const pending = page.getByRole("tabpanel", { name: "Pending" });
  for (const words of ["parcel", "Ada", "to teller/late", "overdue"]) await pending.getByText(words).waitFor();
  await button(page, "Withdraw").click();
  await pending.getByText("overdue").waitFor({ state: "detached" });
  await button(page, "Discard").click();
  await pending.getByText("Ada").waitFor({ state: "detached" });
  await button(page, "Send it").click();
  await button(page.getByRole("dialog"), "Send").click();
  await pending.getByText("No signal is awaited").waitFor();
  await page.getByRole("tab", { name: "Diagram" }).click();
  await lit(page, "porter", "done");
});
