// AG-UI's own client, which also checks the order of the events.

import assert from "node:assert/strict";
import { test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { startStage } from "../browser/stage.js";

function agent(url, flow, content) {
  const initialMessages = [{ id: "m1", role: "user", content }];
  return new HttpAgent({ url: `${url}/v1/flows/${flow}/ag-ui`, threadId: "x", initialMessages });
}

const lines = ({ messages }) =>
  messages.map((it) => `${it.name ?? it.role}: ${it.toolCalls?.[0].function.name ?? it.content}`);

test("a question is an interrupt, and the thread goes on after it", { timeout: 60_000 }, async (t) => {
  const { url, model } = await startStage(t);
  const clerk = agent(url, "clerk", "Pay.");
  let running = clerk.runAgent({ forwardedProps: { mood: "brief" } });
  const first = await model.next();
  assert.equal(first.messages[0].content, "Be brief.");
  first.think("Hm.");
  first.callTools("pay");
  await running;
  const [{ id, reason, toolCallId }] = clerk.pendingInterrupts;
  assert.deepEqual([reason, toolCallId], ["tool_call", "call-0"]);

  running = clerk.runAgent({ resume: [{ interruptId: id, status: "resolved", payload: { approved: true } }] });
  (await model.next()).finish("Paid.");
  assert.deepEqual((await running).result, { text: "Paid." });
  assert.deepEqual(lines(clerk), [
    "user: Pay.",
    "reasoning: Hm.",
    "assistant: pay",
    'tool: {"text":"paid"}',
    "assistant: Paid.",
  ]);

  clerk.addMessage({ id: "m2", role: "user", content: "Thanks." });
  running = clerk.runAgent();
  const last = await model.next();
  last.finish("Welcome.");
  await running;
  assert.deepEqual([last.messages.length, lines(clerk).at(-1)], [6, "assistant: Welcome."]);
});

test("those who speak at once in a debate are kept apart", { timeout: 60_000 }, async (t) => {
  const { url, model } = await startStage(t);
  const debate = agent(url, "debate", "Tea or coffee?");
  const running = debate.runAgent({ forwardedProps: { agents: 2, rounds: 1 } });
  const speakers = [await model.next(), await model.next()];
  for (const speaker of speakers) speaker.say("Answer: ");
  for (const speaker of speakers) speaker.finish("tea");
  await running;
  assert.deepEqual(lines(debate).sort(), [
    "panel/agent1: Answer: tea",
    "panel/agent2: Answer: tea",
    "user: Tea or coffee?",
  ]);
});
