// A chat as a virtual object: it keeps the history, and the model call is a durable step.
// Usage: node service.js PORT MODEL_URL

import { Agent, request } from "node:http";
import { createServer } from "node:http2";
import { json } from "node:stream/consumers";

/** @typedef {{role: string, content: string}} Turn */

// Node 20 lacks this, and the SDK needs it as it loads.
Object.assign(Promise, {
  withResolvers() {
    const parts = {};
    return Object.assign(parts, {
      promise: new Promise((resolve, reject) => Object.assign(parts, { resolve, reject })),
    });
  },
});
const restate = await import("@restatedev/restate-sdk");

const [port, modelUrl] = process.argv.slice(2);
const agent = new Agent({ keepAlive: true });

/**
 * By `node:http`, which takes less CPU than `fetch`.
 * @param {Turn[]} messages
 * @returns {Promise<Turn>}
 */
async function complete(messages) {
  /** @type {import("node:http").IncomingMessage} */
  const response = await new Promise((resolve, reject) => {
    const call = request(`${modelUrl}/chat/completions`, { method: "POST", agent }, resolve);
    call.on("error", reject).end(JSON.stringify({ model: "stand-in", messages }));
  });
  return /** @type {{choices: [{message: Turn}]}} */ (await json(response)).choices[0].message;
}

const chat = restate.object({
  name: "chat",
  handlers: {
    /** @type {(ctx: import("@restatedev/restate-sdk").ObjectContext, message: {text: string}) => Promise<object>} */
    say: async (ctx, { text }) => {
      const earlier = /** @type {Turn[] | null} */ (await ctx.get("history"));
      const history = [...(earlier ?? []), { role: "user", content: text }];
      const reply = await ctx.run("model", () => complete(history));
      ctx.set("history", [...history, reply]);
      return { output: { text: reply.content } };
    },
  },
});

createServer(restate.createEndpointHandler({ services: [chat] })).listen(Number(port), "127.0.0.1");
