// Stands in for your application: it serves the page, and signs a token for whoever asks. Yours would check a login.

import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { SignJWT } from "jose";

const { SIGNING_KEY, FLOWACT_URL = "http://127.0.0.1:8080", PORT = "3000" } = process.env;
if (!SIGNING_KEY) throw new Error("Set SIGNING_KEY to the secret that flowact has.");

/** @param {string} file */
const here = (file) => fileURLToPath(new URL(file, import.meta.url));
const page = await readFile(here("index.html"));
const script = await build({ entryPoints: [here("chat.tsx")], bundle: true, format: "esm", write: false });

/** @param {URLSearchParams} query */
async function session(query) {
  const user = query.get("user") ?? "guest";
  const token = await new SignJWT({ roles: query.getAll("role") })
    .setProtectedHeader({ alg: "HS256" })
    .setSubject(user)
    .setAudience("shop")
    .setExpirationTime("1h")
    .sign(new TextEncoder().encode(SIGNING_KEY));
  return JSON.stringify({ flowact: FLOWACT_URL, user, token });
}

const server = createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url ?? "/", "http://127.0.0.1");
  /** @type {(type: string, body: string | Uint8Array) => void} */
  const send = (type, body) => response.setHeader("content-type", type).end(body);
  if (pathname === "/session") send("application/json", await session(searchParams));
  else if (pathname === "/chat.js") send("text/javascript", script.outputFiles[0].contents);
  else send("text/html", page);
});
server.listen(Number(PORT), "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`http://127.0.0.1:${port}`);
});
