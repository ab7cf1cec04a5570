// A client that is generated from /openapi.json knows each flow's input and output.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import generate, { astToString } from "openapi-typescript";
import ts from "typescript";
import { startStage } from "../browser/stage.js";

test("a generated client catches a mistyped field", { timeout: 120_000 }, async (t) => {
  const { url, folder } = await startStage(t);
  const document = await (await fetch(`${url}/openapi.json`)).json();
  await writeFile(join(folder, "api.ts"), astToString(await generate(document, { defaultNonNullable: false })));
  const library = fileURLToPath(new URL("node_modules/openapi-fetch", import.meta.url));
  const send = (flow, body) =>
    `(await client.POST("/v1/flows/${flow}/instances/{id}/messages", { params: { path: { id: "x" } }, body: ${body} }));`;
  const lines = [
    `import createClient from ${JSON.stringify(library)}; import type { components, paths } from "./api";`,
    "const client = createClient<paths>();",
    send("clerk", "{ text: 'hi' }"),
    send("debate", "{ topic: 'Tea', agents: 2 }"),
    send("chat", "{ text: 'hi' }"),
    "export const verdict: keyof components['schemas']['debate_output'] = 'verdict';",
    send("clerk", "{ txet: 5 }"),
    send("debate", "{ topic: 'Tea', agents: 'two' }"),
    send("chat", "{ txet: 5 }"),
  ];
  await writeFile(join(folder, "use.ts"), lines.join("\n"));
  const options = {
    strict: true,
    skipLibCheck: true,
    target: ts.ScriptTarget.ESNext,
    module: ts.ModuleKind.Preserve,
    types: [],
  };
  const faults = ts.getPreEmitDiagnostics(ts.createProgram([join(folder, "use.ts")], options));
  const faulty = faults.map(({ file, start }) => lines[file.getLineAndCharacterOfPosition(start).line]);
  assert.deepEqual(faulty, lines.slice(-3), JSON.stringify(faults.map((fault) => fault.messageText)));
});
