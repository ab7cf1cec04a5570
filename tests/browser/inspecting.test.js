// Finding out what a run did: its turns, its steps, its arrows and its actors.

import assert from "node:assert/strict";
import { button, details, inSight, lit, pageTest, said, send, status, thread } from "./stage.js";

/** Has the writer and the critic of `loop` say so many turns, and gives their words. */
async function play(model, turns, padding = "") {
  const words = Array.from({ length: turns }, (_, turn) => `${turn % 2 ? "c" : "w"}${(turn >> 1) + 1}${padding}`);
  for (const text of words) (await model.next()).finish(text);
  return words;
}

pageTest(
  "a fork of a loop has its turns in order, its origin, and the given reply marked",
  async ({ page, model, tell }) => {
    const { run } = await tell("loop/one", { rounds: 4 });
    const words = await play(model, 8);
    await page.goto(`/#/runs/${run}`);
    await page.locator(".turn", { hasText: "w4" }).getByRole("link").click();
    await button(page, "Fork here").click();
    await page.getByLabel("This step", { exact: true }).selectOption("Give it another reply");
    await page.getByLabel("The model's reply").fill("mine");
    await button(page, "Fork").click();
    (await model.next()).finish("better");
    await said(page, `Forked from run ${run.slice(-8)} at writer:4/@model`);
    await status(page, "done");
    assert.deepEqual(await page.locator(".turn .text").allTextContents(), [...words.slice(0, 6), "mine", "better"]);
    assert.equal(await page.locator(".turn", { hasText: "given in the fork" }).locator(".text").textContent(), "mine");
  },
);

pageTest("a fork at a call that used a tool keeps the tool's call", async ({ page, model, tell }) => {
  const { run } = await tell("helper/one", { text: "Look" });
  (await model.next()).callTools("lookup");
  (await model.next()).finish("Found");
  await page.goto(`/#/runs/${run}/timeline?at=@model`);
  await details(page).getByText("lookup({})").waitFor();
  await button(page, "Fork here").click();
  await page.getByLabel("This step", { exact: true }).selectOption("Give it another reply");
  await page.getByLabel("The model's reply").fill("Let me see");
  await button(page, "Fork").click();
  const request = await model.next();
  assert.deepEqual([request.messages.at(-2).content, request.messages.at(-1).role], ["Let me see", "tool"]);
});

pageTest(
  "a long run's counts are live, and its turns' numbers are right after a resume",
  async ({ page, model, tell }) => {
    const { run } = await tell("loop/one", { rounds: 4 });
    await page.goto(`/#/runs/${run}`);
    await play(model, 4);
    const fifth = await model.next();
    await page.locator(".top .facts div", { hasText: /^Model calls[45]$/ }).waitFor();
    await page.locator(".top .facts").getByText("48 in, 28 out").waitFor();
    fifth.say("Broken");
    await said(page, "Broken");
    await button(page, "Cancel").click();
    await button(page, "Resume").click();
    (await model.next()).finish("w3");
    await page.locator(".turn", { hasText: "w3" }).getByText("turn 3").waitFor();
    await thread(page, ["w1", "c1", "w2", "c2", "w3"]);
  },
);

pageTest("the search finds text as it is shown, prompts included, and marks it", async ({ page, model, tell }) => {
  const { run } = await tell("loop/one", { rounds: 1 });
  (await model.next()).finish('See "item 377" in C:\\temp');
  (await model.next()).finish("Fine");
  await page.goto(`/#/runs/${run}/timeline`);
  await status(page, "done");
  for (const sought of ['"item 377"', "C:\\temp", "Judge See"]) {
    await page.getByLabel("Search the steps").fill(sought);
    await page
      .getByRole("treeitem", { name: /critic\/@model/ })
      .locator("mark", { hasText: sought })
      .waitFor();
  }
  await page.getByRole("treeitem", { name: /critic\/@model/ }).click();
  await page.waitForFunction(() => CSS.highlights.get("found").size === 1);
  await page.getByLabel("Search the steps").fill("text");
  await page.getByText("0 of 5 steps").waitFor();
});

pageTest(
  "a failed run opens at its error, its red box leads to the failing call, and a link scrolls to its step",
  async ({ page, model, tell }) => {
    const { run } = await tell("loop/one", { rounds: 30 });
    await play(model, 40, "\n\n\nend");
    (await model.next()).refuse("no such model");
    await page.goto(`/#/runs/${run}`);
    await status(page, "failed");
    await page.reload();
    await inSight(page.locator(".fault"));
    await page.getByRole("button", { name: /^writer, chat, failed/ }).click();
    await details(page).getByText("writer:21/@model").waitFor();

    await page.goto("about:blank");
    await page.goto(`/#/runs/${run}/timeline?at=critic:15`);
    await inSight(page.getByRole("treeitem", { name: /^critic #15/, selected: true }));
  },
);

pageTest("a click on the timeline counts although the run moves on during it", async ({ page, model, tell }) => {
  const { run } = await tell("loop/one", { rounds: 9 });
  await play(model, 2);
  await page.goto(`/#/runs/${run}/timeline`);
  await page.getByRole("treeitem", { name: /^critic / }).hover();
  await page.mouse.down();
  await play(model, 2);
  await page.getByRole("treeitem", { name: /^critic #2/ }).waitFor();
  await page.mouse.up();
  await details(page).getByRole("heading", { name: "critic", exact: true }).waitFor();
});

pageTest(
  "a send shows its receiver, message and reply, and the asked run links to its asker",
  async ({ page, exchange }) => {
    const { run } = await exchange("voter/one", { number: 7 });
    await page.goto(`/#/runs/${run}`);
    const sending = page.locator(".turn .sending");
    for (const words of ["teller/odd", "ballot", "counted 7"]) await sending.getByText(words).waitFor();
    await sending.getByRole("link", { name: "Its run" }).click();
    await page
      .locator(".origin")
      .getByRole("link", { name: `run ${run.slice(-8)}` })
      .click();
    await page.getByRole("heading", { name: /^voter\/one/ }).waitFor();
  },
);

pageTest(
  "an arrow that the run did not take is dim, although both its ends were called",
  async ({ page, exchange }) => {
    const { run } = await exchange("gate/one", {});
    await page.goto(`/#/runs/${run}`);
    await lit(page, "last", "done");
    assert.deepEqual(await page.locator(".arrow.unvisited text").allTextContents(), ["skip"]);
    assert.equal(await page.locator(".arrow.unvisited").count(), 1);
  },
);

pageTest("a large diagram stays legible, and follows the box at work", async ({ page, model }) => {
  await page.goto("/#/flows/autogpt");
  const scale = await page.locator(".diagram > svg").evaluate((picture) => picture.getScreenCTM().a);
  assert.ok(scale > 0.79, `${scale}`);

  await page.setViewportSize({ width: 1100, height: 330 });
  await page.goto("/#/flows/debate");
  await send(page, "topic", "Tea or coffee?");
  for (let turn = 0; turn < 6; turn++) (await model.next()).finish(`Answer: ${turn}`);
  await lit(page, "judge", "running");
  await inSight(page.locator('.shape[data-name="judge"]'));
});

pageTest("the map of actors is live, and shows who asked whom", async ({ page, model, tell }) => {
  const { run } = await tell("relay/one", { topic: "tides" });
  await page.goto(`/#/runs/${run}/actors`);
  await button(page, "review/tides, running").waitFor();
  (await model.next()).finish("A draft");
  await button(page, "review/tides, waiting").waitFor();
  await page.getByRole("complementary", { name: "Messages" }).getByText("relay/one →").waitFor();
});

pageTest(
  "the map of 200 actors is legible without scrolling sideways, and singles out one",
  async ({ page, exchange }) => {
    const { run } = await exchange("crowd/all", { voters: 200 });
    await page.goto(`/#/runs/${run}/actors`);
    await page.getByText("203 instances, 400 messages").waitFor();
    assert.deepEqual((await page.locator(".arrow text").allTextContents()).sort(), [
      "100 messages",
      "100 messages",
      "200 messages",
    ]);
    assert.ok(
      await page
        .locator(".actors")
        .evaluate((map) => map.scrollWidth <= map.clientWidth && map.firstChild.getScreenCTM().a > 0.79),
    );
    await button(page, "voter/v137, done").click();
    const related = await page
      .locator(".actor:not(.unrelated)")
      .evaluateAll((all) => all.map((actor) => actor.dataset.address));
    assert.deepEqual(related.sort(), ["crowd/all", "teller/odd", "voter/v137"]);
    await page.getByRole("complementary", { name: "Messages" }).getByText("counted 137").first().waitFor();
  },
);

pageTest("a timeline fetches no prompt but the chosen step's", async ({ page, model, tell }) => {
  const { run } = await tell("loop/one", { rounds: 2 });
  await play(model, 4);
  const queries = new Set();
  page.on("request", (request) => request.url().includes("/trace") && queries.add(new URL(request.url()).search));
  await page.goto(`/#/runs/${run}/timeline?at=critic:2/@model`);
  await details(page).getByText("Judge w2").waitFor();
  assert.deepEqual(
    [...queries].filter((query) => !query.includes("inputs=false")),
    ["?after=8&limit=1"],
  );
});
