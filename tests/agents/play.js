// Sessions for what only one agent has, and so has no row in the table.

import assert from "node:assert/strict";

import { scriptedModel } from "./model.js";

/** Makes the named `calls` in one session, and gives what the model was told of each by name. */
export async function play(test, protocol, calls, start) {
  const model = await scriptedModel(test, protocol, Object.values(calls));
  await start(model.url);
  assert.equal(model.results.length, Object.keys(calls).length, model.results.at(-1));
  const told = Object.fromEntries(Object.keys(calls).map((name, index) => [name, model.results[index]]));
  if (process.env.V) for (const [name, text] of Object.entries(told)) test.diagnostic(`${name}: ${text.slice(0, 700)}`);
  return told;
}

export const slow = { skip: !process.env.LONG && "among the slow checks: set LONG=1" };

/** Those of `files` that exist. */
export const existing = (scene, files) => files.filter((file) => scene.has(file));
