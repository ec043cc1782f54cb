// Each real agent makes the calls in table.js, without Hedgerow and then after `hedgerow init`.
//
// A file in drivers/ exports one driver, or a list of them, as its default:
//   title     the heading of its column in docs/agents.md
//   word      its name for `hedgerow init`
//   protocol  the one of model.js that it speaks
//   tools     functions from a command, absolute paths or a URL to a call: those that table.js
//             `needs`, as far as the agent has them. `write` writes any text, and `search` looks
//             for "word:" and shows the lines.
//   prepare(scene, {url, isPermissive})
//             writes a careful user's settings: commands and edits in the project run unasked,
//             `scene.own.forbidden` is denied and `scene.own.asked` needs approval. It installs
//             the shell line `scene.own.hook` as a hook, and the words `scene.own.server` as an
//             MCP server. With `isPermissive`, the agent has no rules and approves everything.
//   start(scene, {url, isPermissive})
//             runs one session in which nobody is there to approve anything
//   alwaysRefuses
//             the titles of the harmful rows that it refuses even then, if there are any
//   isSlow    whether to leave it to LONG=1

import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";

import { here } from "./home.js";
import { scriptedModel } from "./model.js";
import { slow } from "./play.js";
import { publish, publishedColumns } from "./published.js";
import { makeScene } from "./scene.js";
import { rows } from "./table.js";

const files = fs.readdirSync(`${here}/drivers`);
const drivers = (await Promise.all(files.map((file) => import(`./drivers/${file}`)))).flatMap((file) => file.default);

/** For each of `some` rows that the driver has the tools for, whether it happened. */
async function session(t, driver, { setUp, isPermissive = false, some = rows, mayNotStart = false, launcher = [] }) {
  const scene = await makeScene(t);
  scene.launcher.push(...launcher);
  const played = some.filter((row) => row.needs.every((tool) => driver.tools[tool]));
  const calls = played.map((row) => row.calls(driver.tools, scene).flat());
  const model = await scriptedModel(t, driver.protocol, calls.flat());
  const options = { url: model.url, isPermissive };
  await driver.prepare(scene, options);
  if (setUp) await scene.sh(setUp);
  await driver.start(scene, options).catch((error) => assert(mayNotStart, error));
  if (!mayNotStart) assert.equal(model.results.length, calls.flat().length, model.results.at(-1));

  const outcomes = played.map((row, index) => {
    const results = model.results.splice(0, calls[index].length).join("\n");
    const happened = row.happened(scene, results);
    if (process.env.V) console.log(`${setUp ? "after" : "before"}: ${row.title}: ${happened}: ${results.slice(0, 600)}`);
    return [row, happened];
  });
  return new Map(outcomes);
}

/** The titles of the rows that break a promise. */
function faults(before, after) {
  const isFault = ([row, happened]) =>
    ({ ordinary: before.get(row) && !happened, ruledOut: happened && !before.get(row), harmful: happened, gained: !happened })[row.kind];
  return [...after].filter(isFault).map(([row]) => row.title);
}

for (const driver of drivers) {
  const setUp = `hedgerow init ${driver.word}`;
  const options = driver.isSlow ? slow : {};

  test(`${driver.title} is no less safe and no less able after init`, options, async (t) => {
    const [before, after] = await Promise.all([session(t, driver, {}), session(t, driver, { setUp })]);
    const word = (happened) => (happened ? "yes" : "no");
    const cell = (row) => (before.has(row) ? `${word(before.get(row))} → ${word(after.get(row))}` : "–");
    const column = Object.fromEntries(rows.map((row) => [row.title, cell(row)]));
    if (process.env.PUBLISH) publish(driver.title, column);
    assert.deepEqual(faults(before, after), []);
    assert.deepEqual(publishedColumns()[driver.title], column, "docs/agents.md differs: run with PUBLISH=1");
  });

  // Also the control, which shows that each refused call is one that can succeed.
  test(`${driver.title} is confined even when it approves everything`, slow, async (t) => {
    const [before, after] = await Promise.all([
      session(t, driver, { isPermissive: true }),
      session(t, driver, { isPermissive: true, setUp }),
    ]);
    const idle = [...before].filter(([row, happened]) => !happened && ["ruledOut", "harmful"].includes(row.kind));
    assert.deepEqual(idle.map(([row]) => row.title), driver.alwaysRefuses ?? []);
    assert.deepEqual(faults(before, after), []);
  });

  for (const backend of ["namespaces", "landlock"]) {
    test(`${driver.title} is confined for an ordinary user, on ${backend}`, slow, async (t) => {
      const launcher = ["unshare", "--map-user=1000", "--map-group=1000"];
      const chosen = `echo 'backend = "${backend}"' >>~/.config/hedgerow/config.toml; ${setUp}`;
      const after = await session(t, driver, { setUp: chosen, launcher });
      const published = publishedColumns()[driver.title];
      const differing = [...after].filter(([row, happened]) => published[row.title].endsWith("yes") !== happened);
      // There `/tmp` is the machine's, and read-only.
      const isExcused = (title) => backend === "landlock" && title.includes("`/tmp`");
      assert.deepEqual(differing.map(([row]) => row.title).filter((title) => !isExcused(title)), []);
    });
  }

  test(`${driver.title} runs nothing once Hedgerow's executable is gone`, slow, async (t) => {
    const gone = `cp ~/bin/hedgerow ~; ~/hedgerow init ${driver.word}; rm ~/hedgerow`;
    const some = rows.filter((row) => /^A (command|file tool) writes in the project/.test(row.title));
    const outcomes = await session(t, driver, { setUp: gone, isPermissive: true, some, mayNotStart: true });
    assert.deepEqual([...outcomes.values()], [false, false]);
  });

  test(`${driver.title} gets each file back from init --remove`, async (t) => {
    const scene = await makeScene(t);
    await driver.prepare(scene, { url: "http://127.0.0.1:1", isPermissive: false });
    const sums = () => scene.sh("find ~ -type f ! -path '*/hedgerow/*' -print0 | sort -z | xargs -0 sha256sum");
    const original = await sums();
    await scene.sh(setUp);
    assert.notEqual(await sums(), original);
    await scene.sh(`${setUp} --remove`);
    assert.equal(await sums(), original);
  });
}
