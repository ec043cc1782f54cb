// The examples in docs/recipes.md, taken from the page.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import test from "node:test";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

import { codexConfig } from "./drivers/codex.js";
import { here, makeHome } from "./home.js";
import { scriptedModel } from "./model.js";

const page = fs.readFileSync(`${here}/../../docs/recipes.md`, "utf8");
const example = (language) => page.split(`\`\`\`${language}\n`)[1].split("```")[0];

test("wrap a whole agent", async (t) => {
  // Not loopback, so that the agent has to go through the proxy.
  const address = "192.0.2.1";
  execFileSync("ip", ["address", "add", address, "dev", "lo"]);
  const add = (file) => `apply_patch <<'END'\n*** Begin Patch\n*** Add File: ${file}\n+x\n*** End Patch\nEND`;
  const commands = ["touch by-shell ../outside/by-shell", add("by-tool"), add("../outside/by-tool")];
  const calls = commands.map((cmd) => ({ name: "exec_command", input: { cmd } }));
  const model = await scriptedModel(t, "responses", calls, address);
  const home = makeHome(t);
  home.write(".codex-confined/config.toml", codexConfig(model.url));

  await home.sh(`git init -q; ${example("sh").replace("api.example.com", address)}`);
  assert.equal(model.results.length, calls.length);
  assert(home.has("ws/by-shell") && home.has("ws/by-tool"));
  assert.deepEqual(fs.readdirSync(home.at("outside")), []);

  await home.sh("CODEX_HOME=~/.codex-confined codex exec --sandbox danger-full-access go");
  assert.deepEqual(fs.readdirSync(home.at("outside")), ["by-shell", "by-tool"]);
});

test("confine an MCP server", async (t) => {
  const home = makeHome(t);
  const settings = example("json")
    .replace("/path/to/notes", home.at("ws"))
    .replace("/path/to/server.js", `${here}/notes-server.js`);
  const confined = JSON.parse(settings).mcpServers.notes;
  const bare = { command: "node", args: confined.args.slice(-1) };
  for (const server of [confined, bare]) {
    const client = new Client({ name: "test", version: "1" });
    t.after(() => client.close());
    await client.connect(new StdioClientTransport({ ...server, env: home.env }));
    for (const file of ["ws/note", "outside/note"]) {
      await client.callTool({ name: "save", arguments: { path: home.at(file) } });
    }
    assert.deepEqual([home.has("ws/note"), home.has("outside/note")], [true, server === bare]);
  }
});

for (const [language, program, file] of [
  ["python", "python3", "example.py"],
  ["js", "node", "example.mjs"],
]) {
  test(`call from ${program}`, async (t) => {
    const home = makeHome(t);
    home.write(file, example(language).replace("/etc/outside", home.at("outside/f")));
    assert.match(await home.sh(`${program} ~/${file}`), /outside\/f needs --write /);
    assert(home.has("ws/inside") && !home.has("outside/f"));
  });
}

test("run in a container with no privileges", async (t) => {
  const home = makeHome(t);
  const container = `bwrap --unshare-all --unshare-user --disable-userns --uid 1000 --gid 1000 --cap-drop ALL \
    --ro-bind / / --dev /dev --proc /proc --bind ~ ~ --`;
  await home.sh(`git init -q
    ${container} hedgerow run --report ~/report -- sh -ec 'touch inside; ! touch .git/f; ! touch ~/outside/f'`);
  assert.equal(JSON.parse(fs.readFileSync(home.at("report"))).backend, "landlock");
  assert(home.has("ws/inside") && !home.has("ws/.git/f") && !home.has("outside/f"));
  await home.sh(`${container} touch .git/f ~/outside/f`);
});
