// The page matches the server, whatever happens elsewhere.

import assert from "node:assert/strict";
import { rm, writeFile } from "node:fs/promises";
import { button, pageTest, said, send, status, thread } from "./stage.js";

pageTest(
  "after a kill, the reply of an instance that was asked is there once",
  async ({ page, model, tell, restart }) => {
    const { run } = await tell("relay/one", { topic: "tides" });
    (await model.next()).say("Dead half");
    const asked = await page.context().newPage();
    await asked.goto("/#/flows/review/tides");
    await said(asked, "Dead half");
    await page.goto(`/#/runs/${run}`);
    await said(page, "review/tides");
    await restart();
    (await model.next()).finish("A draft");
    await thread(asked, ["tides", "A draft", "Send this? A draft"]);
    await said(page, "Send this? A draft");
    assert.equal(await page.getByText("Dead half").count(), 0);
  },
);

pageTest(
  "after a kill, a run's page drops the dead half before the new one comes",
  async ({ page, model, tell, restart }) => {
    const { run } = await tell("chat/one", { text: "Go" });
    (await model.next()).say("Dead half");
    await page.goto(`/#/runs/${run}`);
    await thread(page, ["Go", "Dead half"]);
    await restart();
    await thread(page, ["Go"]);
    (await model.next()).finish("Whole");
    await thread(page, ["Go", "Whole"]);
  },
);

pageTest("a chat that is erased elsewhere is emptied, and can begin again", async ({ page, exchange }) => {
  await exchange("chat/one", { text: "Secret" }, "Kept");
  await page.goto("/#/flows/chat/one");
  await said(page, "Kept");
  await page.request.delete("/v1/flows/chat/instances/one");
  await thread(page, []);
  await exchange("chat/one", { text: "Again" }, "Fresh");
  await thread(page, ["Again", "Fresh"]);
});

pageTest(
  "with another tenant's key, nothing of the first tenant stays",
  async ({ page, model }) => {
    await page.goto("/#/flows/chat/one");
    await send(page, "API key", "the-key-of-the-first-tenant");
    await send(page, "text", "Ours");
    (await model.next()).finish("Private");
    await said(page, "Private");
    await page.evaluate(() => sessionStorage.setItem("flowact.key", "a-key-that-is-revoked"));
    await send(page, "API key", "the-key-of-the-second-tenant");
    await said(page, "Send a message to start the instance one.");
    await thread(page, []);
  },
  {
    config: ["first", "second"]
      .map((name) => `[[server.keys]]\nkey = "the-key-of-the-${name}-tenant"\ntenant = "${name}"\n`)
      .join(""),
  },
);

pageTest("no message is missing after 15 have come while the page was offline", async ({ page, exchange, restart }) => {
  await exchange("chat/one", { text: "m0" }, "r0");
  await page.goto("/#/flows/chat/one");
  await said(page, "r0");
  await page.route("**/v1/**", (route) => route.abort());
  await restart();
  for (let number = 1; number <= 15; number++) await exchange("chat/one", { text: `m${number}` }, `r${number}`);
  await page.unroute("**/v1/**");
  await button(page, "Show earlier messages").click();
  await thread(page, Array.from({ length: 16 }, (_, number) => [`m${number}`, `r${number}`]).flat());
});

for (const view of ["chat", "run"]) {
  pageTest(`a ${view}'s page shows a cancel and a resume from elsewhere`, async ({ page, model, tell }) => {
    const { run } = await tell("chat/one", { text: "Go" });
    await model.next();
    await page.goto(view === "run" ? `/#/runs/${run}` : "/#/flows/chat/one");
    await status(page, "running");
    await page.request.post(`/v1/runs/${run}/cancel`);
    await status(page, "cancelled");
    await page.request.post(`/v1/runs/${run}/resume?wait=false`);
    await status(page, "running");
    (await model.next()).finish("Gone on");
    await status(page, "done");
    await thread(page, ["Go", "Gone on"]);
  });
}

pageTest("the runs and the inbox go on updating after Show more", async ({ page, exchange }) => {
  await Promise.all(Array.from({ length: 55 }, (_, id) => exchange(`review/r${id}`, { topic: "tides" }, "A draft")));
  for (const view of ["runs", "inbox"]) {
    await page.goto(`/#/${view}`);
    await page.getByRole("heading", { name: view }).waitFor();
    await button(page, "Show more").click();
    await button(page, "Show more").waitFor({ state: "hidden" });
    await exchange(`review/after-${view}`, { topic: "tides" }, "A draft");
    await page.getByRole("link", { name: `review/after-${view}` }).waitFor();
    assert.equal(await page.getByRole("link", { name: /^review\/r\d/ }).count(), 55);
  }
});

pageTest("a queued message has its text after a reload", async ({ page, model, tell }) => {
  await tell("chat/one", { text: "One" });
  await model.next();
  await tell("chat/one", { text: "Two" });
  await page.goto("/#/flows/chat/one");
  await thread(page, ["One", "Two"]);
  await status(page, "queued");
});

pageTest(
  "past chats have titles, the latest first, and are searched beyond the first page",
  async ({ page, exchange }) => {
    await exchange("chat/a", { text: "Packing for Lisbon" }, "Yes");
    for (let number = 0; number < 21; number++) await exchange(`chat/b${number}`, { text: `Note ${number}` }, "Yes");
    await page.goto("/#/flows/chat");
    assert.equal(await page.locator(".list a span").first().textContent(), "Note 20");
    await page.getByLabel("Find a chat").fill("lisbon");
    await page.getByRole("link", { name: /^Packing for Lisbon/ }).waitFor();
    assert.equal(await page.locator(".list a:visible").count(), 1);
  },
);

pageTest("an instance whose flow is gone is read and erased", async ({ page, exchange, flowFile, restart }) => {
  await exchange("chat/one", { text: "Hello" }, "Still readable");
  await rm(flowFile("chat"));
  await restart();
  await page.goto("/#/flows/chat");
  await page.getByRole("link", { name: /^Hello/ }).click();
  await thread(page, ["Hello", "Still readable"]);
  await button(page, "Erase").click();
  await button(page.getByRole("dialog"), "Erase").click();
  await page.getByText("This cannot be shown").waitFor();
  assert.deepEqual((await (await page.request.get("/v1/runs")).json()).items, []);
});

pageTest(
  "Resume is offered only where it works, and with today's flow where that differs",
  async ({ page, model, tell, exchange, flowFile, restart }) => {
    const { run } = await tell("review/one", { topic: "tides" });
    (await model.next()).refuse("no such model");
    await page.goto(`/#/runs/${run}`);
    await button(page, "Resume").waitFor();
    assert.ok(await button(page, "Resume with today's flow").isHidden());
    await writeFile(flowFile("review"), "kind: fixed_reply\noutput: { text: Mended }\n");
    await restart();
    await button(page, "Resume with today's flow").click();
    await said(page, "Mended");

    await page.goto("/#/flows/helper/one");
    await send(page, "text", "One");
    (await model.next()).callTools("lookup");
    (await model.next()).refuse("no such model");
    await button(page, "Resume").waitFor();
    await exchange("helper/one", { text: "Two" }, "This changes the state");
    await button(page, "Resume").waitFor({ state: "hidden" });
  },
);

pageTest("many failed runs are resumed at once", async ({ page, model, tell }) => {
  for (const id of [1, 2, 3]) {
    await tell(`chat/${id}`, { text: "Go" });
    (await model.next()).refuse("no such model");
  }
  await page.goto("/#/runs");
  await page.locator('.status[data-state="failed"]').nth(2).waitFor();
  await button(page, "Resume failed runs").click();
  await button(page, "Resume them").click();
  await page.getByText("Resumed 3 runs.").waitFor();
  for (const _ of [1, 2, 3]) (await model.next()).finish("Back");
  await page.locator('.status[data-state="done"]').nth(2).waitFor();
});

pageTest("usage is plotted by day, and shared out by flow", async ({ page, exchange }) => {
  await exchange("chat/one", { text: "One" }, "Yes");
  await exchange("chat/one", { text: "Two" }, "Yes");
  await exchange("helper/one", { text: "Three" }, "Yes");
  await page.goto("/#/usage");
  await page.locator("figcaption").getByText("57").waitFor();
  assert.equal(await page.locator(".bars [role=img]").count(), 30);
  assert.deepEqual(await page.locator(".shares").first().locator(".share").allTextContents(), ["chat38", "helper19"]);
  await page.getByLabel("Measure").selectOption("Model calls");
  await page.locator("figcaption").getByText("3", { exact: true }).waitFor();
});

pageTest("a flow is found by its words, and a run by its short id", async ({ page, exchange }) => {
  const { run } = await exchange("chat/one", { text: "Hello" }, "Found");
  await page.goto("/");
  await page.getByLabel("Find a flow").fill("tree of thoughts");
  await page.getByRole("main").getByRole("heading", { name: "tree_of_thoughts" }).waitFor();
  assert.ok(await page.getByText("A plain conversation.").isHidden());
  await page.goto("/#/runs");
  await send(page, "Go to a run's id", run.slice(-8).toUpperCase());
  await said(page, "Found");
  assert.ok(page.url().endsWith(run));
});
