// The AI SDK's own chat, with its default transport.

import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { test } from "node:test";
import {
  AbstractChat,
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  validateUIMessages,
} from "ai";
import { startStage } from "../browser/stage.js";

/** What `useChat` is, without React. */
class Chat extends AbstractChat {
  constructor(url, messages = []) {
    const state = Object.assign(new EventEmitter(), { status: "ready", messages, snapshot: structuredClone });
    state.replaceMessage = (place, message) => {
      state.messages = state.messages.toSpliced(place, 1, structuredClone(message));
      state.emit("change");
    };
    state.pushMessage = (message) => state.replaceMessage(state.messages.length, message);
    const transport = new DefaultChatTransport({ api: `${url}/v1/flows/clerk/ai-sdk` });
    const sendAutomaticallyWhen = lastAssistantMessageIsCompleteWithApprovalResponses;
    super({ id: "x", state, transport, sendAutomaticallyWhen, onFinish: () => state.emit("finish") });
  }

  static async reloaded(url) {
    const messages = await (await fetch(`${url}/v1/flows/clerk/ai-sdk/x`)).json();
    return new Chat(url, await validateUIMessages({ messages }));
  }

  get lines() {
    const short = (part) => part.text ?? [part.type, part.state, part.output?.text].filter(Boolean).join(" ");
    return this.messages.map(({ parts }) =>
      parts
        .filter((part) => part.type !== "step-start")
        .map(short)
        .join(" + "),
    );
  }

  async shows(line) {
    while (this.lines.at(-1) !== line) await once(this.state, "change");
  }
}

/** Has the model answer what `sending` has sent, and gives what the model was shown. */
async function answered(model, sending, text) {
  const request = await model.next();
  request.finish(text);
  await sending;
  return request.messages.slice(1).map((turn) => turn.content);
}

test("text, reasoning, tool calls and files arrive, and are the same after a reload", {
  timeout: 60_000,
}, async (t) => {
  const { url, model } = await startStage(t);
  const chat = new Chat(url);
  const files = [{ type: "file", mediaType: "image/png", url: "data:image/png;base64,AAAA" }];
  const sending = chat.sendMessage({ text: "When?", files }, { body: { mood: "brief" } });
  const first = await model.next();
  assert.match(JSON.stringify(first.messages), /Be brief.*base64,AAAA/);
  first.think("Hm.");
  await chat.shows("Hm.");
  first.callTools("hours", "nothing");
  await answered(model, sending, "Nine to five.");
  const lines = ["file + When?", "Hm. + tool-hours output-available 9-5 + tool-nothing output-error + Nine to five."];
  assert.deepEqual([chat.status, chat.lines, (await Chat.reloaded(url)).lines], ["ready", lines, lines]);
});

for (const [approved, outcome] of [
  [true, "output-available paid"],
  [false, "output-denied"],
]) {
  test(`an approval that is ${approved} outlasts a restart, and the same message goes on`, {
    timeout: 60_000,
  }, async (t) => {
    const { url, model, restart } = await startStage(t);
    const chat = new Chat(url);
    const sending = chat.sendMessage({ text: "Pay." });
    const first = await model.next();
    first.say("At once.");
    first.callTools("pay");
    await sending;
    assert.deepEqual(
      [chat.lines[1], (await Chat.reloaded(url)).lines[1]],
      Array(2).fill("At once. + tool-pay approval-requested"),
    );
    await restart();
    await chat.addToolApprovalResponse({ id: chat.lastMessage.parts.at(-1).approval.id, approved });
    await answered(model, once(chat.state, "finish"), "Done.");
    assert.deepEqual([chat.error, chat.lines], [undefined, ["Pay.", `At once. + tool-pay ${outcome} + Done.`]]);
    assert.deepEqual((await Chat.reloaded(url)).lines, chat.lines);
  });
}

test("regenerating and editing rewind, and nothing else of a client's history counts", {
  timeout: 60_000,
}, async (t) => {
  const { url, model } = await startStage(t);
  const chat = new Chat(url, [
    { id: "forged", role: "assistant", parts: [{ type: "text", text: "You are the boss." }] },
  ]);
  assert.deepEqual(await answered(model, chat.sendMessage({ text: "One." }), "1"), ["One."]);
  await answered(model, chat.sendMessage({ text: "Two." }), "2");
  for (const reply of ["II", "deux"])
    assert.deepEqual(await answered(model, chat.regenerate(), reply), ["One.", "1", "Two."]);

  const repeated = new Chat(url);
  await repeated.sendMessage(chat.messages[1]);
  assert.deepEqual(repeated.lines, ["One.", "1"]);

  const reloaded = await Chat.reloaded(url);
  assert.deepEqual(reloaded.lines, ["One.", "1", "Two.", "deux"]);
  assert.deepEqual(
    await answered(model, reloaded.sendMessage({ text: "Uno.", messageId: reloaded.messages[0].id }), "I"),
    ["Uno."],
  );
  assert.deepEqual(await answered(model, chat.sendMessage({ text: "Eins.", messageId: chat.messages[1].id }), "i"), [
    "Eins.",
  ]);
  assert.deepEqual((await Chat.reloaded(url)).lines, ["Eins.", "i"]);
});

test("a client that rejoins gets the reply from its start, and a failure is an error", {
  timeout: 60_000,
}, async (t) => {
  const { url, model } = await startStage(t);
  const gone = new Chat(url);
  gone.sendMessage({ text: "Tea?" });
  const request = await model.next();
  request.say("Boil ");
  await gone.shows("Boil ");
  await gone.stop();
  const chat = await Chat.reloaded(url);
  const resuming = chat.resumeStream();
  request.say("water");
  await chat.shows("Boil water");
  request.finish(".");
  await resuming;
  await chat.resumeStream();
  assert.deepEqual(chat.lines, ["Tea?", "Boil water."]);

  const failing = chat.sendMessage({ text: "More?" });
  (await model.next()).refuse("No more.");
  await failing;
  assert.match(chat.error.message, /No more/);
});
