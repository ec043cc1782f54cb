// `hedgerow mcp`, driven by both generations of the official TypeScript client.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import fs from "node:fs";
import readline from "node:readline";
import test from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OlderTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { makeHome } from "./home.js";

const generations = {
  "2025-11-25": {
    Client: OlderClient,
    Transport: OlderTransport,
    elicitation: ElicitRequestSchema,
    call: (client, call, options) => client.callTool(call, undefined, options),
  },
  "2026-07-28": {
    Client,
    Transport: StdioClientTransport,
    options: { versionNegotiation: { mode: { pin: "2026-07-28" } } },
    elicitation: "elicitation/create",
    call: (client, call, options) => client.callTool(call, options),
  },
};

async function until(condition) {
  for (let tries = 0; !(await condition()); tries++) {
    assert(tries < 400, `still false: ${condition}`);
    await sleep(50);
  }
}

/** Holds a lock for as long as any of its processes lives. */
const LINGER = "flock lock sh -c 'touch locked; setsid sleep 600 & sleep 600'";
const lingers = (home) => spawnSync("flock", ["-n", home.at("ws/lock"), "true"]).status !== 0;

for (const [version, generation] of Object.entries(generations)) {
  async function connect(t, { options = [], user } = {}) {
    const capabilities = user ? { elicitation: { form: {} } } : {};
    const client = new generation.Client({ name: "test", version: "1" }, { capabilities, ...generation.options });
    if (user) client.setRequestHandler(generation.elicitation, ({ params }) => user(params.message));
    t.after(() => client.close());
    const home = makeHome(t);
    const server = { command: "hedgerow", args: ["mcp", ...options], cwd: home.at("ws"), env: home.env };
    await client.connect(new generation.Transport(server));
    const call = (name, input, options) => generation.call(client, { name, arguments: input }, options);
    const data = async (name, input) => (await call(name, input)).structuredContent;
    return { home, client, call, data };
  }

  test(`${version}: run returns the output and the report`, async (t) => {
    const { home, client, call, data } = await connect(t);
    const { tools } = await client.listTools();
    assert.deepEqual(tools.map((tool) => tool.name), ["run", "start", "read", "stop", "check", "changes"]);

    const good = await call("run", { command: "cat; touch f; pwd; echo oops >&2", cwd: "sub" });
    const { stdout, stderr, exit_code, guarantees } = good.structuredContent;
    assert.deepEqual([stdout, stderr, exit_code], [`${home.at("ws/sub")}\n`, "oops\n", 0]);
    assert(!good.isError && home.has("ws/sub/f") && guarantees.writes.level === "enforced");

    const bad = await call("run", { command: "touch f", cwd: "../outside" });
    assert(bad.isError && !home.has("outside/f"));
    assert.match(bad.structuredContent.denials[0].remedy, /^--write /);

    const long = await data("run", { command: "seq 1000000" });
    assert.match(long.stdout, /^1\n2\n.*\[\d+ bytes omitted\].*\n1000000\n$/s);
    assert(long.stdout.length < 40_000);
    const flood = await data("run", { command: "touch ~/outside/{1..100}" });
    assert(flood.denials.length === 20 && flood.denials_omitted >= 80);

    assert((await data("run", { command: "sleep 600", timeout_seconds: 0.2 })).timed_out);
  });

  test(`${version}: the model cannot change the policy`, async (t) => {
    const { home, call, data } = await connect(t, { options: ["--mode", "read-only", "--timeout", "2s"] });
    for (const input of [
      { mode: "danger-full-access" },
      { request: { mode: "danger-full-access" } },
      { request: { write: ["."] } },
      { timeout_seconds: -1 },
      {},
    ]) {
      assert((await call("run", { command: "touch f", ...input })).isError);
    }
    assert(!home.has("ws/f"));
    assert((await data("run", { command: "sleep 600", timeout_seconds: 900 })).timed_out);
    await assert.rejects(call("other", {}));
  });

  test(`${version}: only the user's yes widens, and for one command`, async (t) => {
    const answers = [
      { action: "decline" },
      { action: "cancel" },
      { action: "accept", content: { allow: false } },
      { action: "accept", content: { allow: true } },
    ];
    const questions = [];
    const { home, call } = await connect(t, { user: (question) => answers[questions.push(question) - 1] });
    fs.symlinkSync(home.at("outside"), home.at("ws/link"));
    const input = { command: "touch ~/outside/f", request: { write: ["link"], hosts: ["example.com"] } };
    for (const isAllowed of [false, false, false, true]) {
      assert.equal(!(await call("run", input)).isError, isAllowed);
      assert.equal(home.has("outside/f"), isAllowed);
    }
    for (const words of [`write to ${home.at("outside")}\n`, "connect to example.com", input.command]) {
      assert(questions[3].includes(words), questions[3]);
    }
    assert((await call("run", { command: "touch ~/outside/again" })).isError);
  });

  test(`${version}: a background command is started, read and stopped`, async (t) => {
    const { home, call, data } = await connect(t);
    const { id } = await data("start", { command: `touch ~/outside/f; echo ready; ${LINGER}` });
    await until(() => home.has("ws/locked"));
    const early = await data("read", { id, wait_seconds: 0.2 });
    assert.deepEqual([early.running, early.stdout, early.denials.length], [true, "ready\n", 1]);
    assert(lingers(home));
    const last = await data("stop", { id });
    assert.deepEqual([last.running, last.stdout, lingers(home)], [false, "", false]);

    const quick = await data("start", { command: "exit 3" });
    assert.equal((await data("read", { id: quick.id, wait_seconds: 30 })).exit_code, 3);
    assert((await call("read", { id: 99 })).isError);
  });

  test(`${version}: cancelling ends the whole tree`, async (t) => {
    const { home, call, data } = await connect(t);
    const canceller = new AbortController();
    const running = call("run", { command: LINGER }, { signal: canceller.signal });
    await until(() => home.has("ws/locked"));
    assert(lingers(home));
    canceller.abort();
    await assert.rejects(running);
    await until(() => !lingers(home));
    assert.equal((await data("run", { command: "echo next" })).stdout, "next\n");
  });

  test(`${version}: closing the connection ends background commands`, async (t) => {
    const { home, client, data } = await connect(t);
    await data("start", { command: LINGER });
    await until(() => home.has("ws/locked"));
    await client.close();
    await until(() => !lingers(home));
  });

  test(`${version}: check answers about paths and hosts`, async (t) => {
    const { data } = await connect(t, { options: ["--allow-host", "127.0.0.1:81", "--hide", ".env"] });
    for (const [action, target, allowed] of [
      ["write", "f", true],
      ["write", ".git/config", false],
      ["read", "f", true],
      ["read", ".env", false],
      ["connect", "127.0.0.1:81", true],
      ["connect", "example.com", false],
    ]) {
      const decision = await data("check", { action, target });
      assert.deepEqual([decision.allowed, decision.remedy === null], [allowed, allowed], target);
    }
  });

  test(`${version}: changes shows what a command of this server did`, async (t) => {
    const { call, data } = await connect(t);
    assert((await call("changes", {})).isError);
    const first = await data("run", { command: "echo draft >notes" });
    const second = await data("run", { command: "rm notes" });
    assert.match(second.warning, /git cannot bring back: notes/);
    assert.match((await data("changes", {})).changes[0].patch, /^-draft$/m);
    assert.equal((await data("changes", { run_id: first.run_id })).changes[0].effect, "created");

    const other = await connect(t);
    assert((await other.call("changes", { run_id: first.run_id })).isError);
  });
}

/** A server that gets lines as they are, and `answer` for the next message from it. */
function rawServer(t) {
  const home = makeHome(t);
  const server = spawn("hedgerow", ["mcp"], { cwd: home.at("ws"), env: home.env, stdio: ["pipe", "pipe", "inherit"] });
  t.after(() => server.stdin.end());
  const lines = readline.createInterface(server.stdout)[Symbol.asyncIterator]();
  const send = (line) => server.stdin.write(Buffer.concat([Buffer.from(line), Buffer.from("\n")]));
  const request = (id, method, params) => send(JSON.stringify({ jsonrpc: "2.0", id, method, params }));
  const answer = async () => JSON.parse((await lines.next()).value);
  async function initialize() {
    request(0, "initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "test", version: "1" } });
    assert((await answer()).result.serverInfo);
    request(undefined, "notifications/initialized");
  }
  return { send, request, answer, initialize };
}

test("every malformed request is answered, and the session goes on", { timeout: 120_000 }, async (t) => {
  const { send, request, answer, initialize } = rawServer(t);
  const start = '{"jsonrpc":"2.0","id":7,"method":';
  async function sendEach() {
    // These are owed nothing.
    for (const line of ["", '{"jsonrpc":"2.0","method":"notifications/initialized"}', '{"jsonrpc":"2.0","id":1,"result":{}}']) send(line);
    for (const [line, id, code] of [
      ["not JSON", null, -32700],
      [Buffer.from([0xff, 0xfe]), null, -32700],
      [start, 7, -32700],
      [`${start}"ping","params":${"[".repeat(1000)}`, 7, -32700],
      [`${start}"${"x".repeat(17 << 20)}"}`, 7, -32600],
      [`${start}5}`, 7, -32600],
      [`${start}"tools/call","params":5}`, 7, -32600],
      ['{"id":"a","method":"ping"}', "a", -32600],
      ['{"jsonrpc":"2.0","id":7}', 7, -32600],
      ['{"jsonrpc":"2.0","id":null,"method":"ping"}', null, -32600],
      ['{"jsonrpc":"2.0","id":{},"method":"ping"}', null, -32600],
      ["[]", null, -32600],
      ["5", null, -32600],
    ]) {
      send(line);
      const { id: answered, error } = await answer();
      assert.deepEqual([answered, error?.code], [id, code], String(line).slice(0, 80));
    }
  }
  await sendEach();
  await initialize();
  await sendEach();
  for (const [method, code] of [["tools/call", -32602], ["no/such", -32601]]) {
    request(8, method, { name: 5 });
    assert.equal((await answer()).error.code, code);
  }
  request(9, "ping");
  assert.deepEqual((await answer()).result, {});
});

test("concurrent calls start no more background commands than the limit", async (t) => {
  const { request, answer, initialize } = rawServer(t);
  await initialize();
  const ids = Array.from({ length: 70 }, (_, index) => index + 1);
  for (const id of ids) request(id, "tools/call", { name: "start", arguments: { command: "exec sleep 600" } });
  const results = (await Promise.all(ids.map(answer))).map(({ result }) => result);
  assert.equal(results.filter((result) => !result.isError).length, 64);
  assert.match(results.find((result) => result.isError).content[0].text, /64 commands are running/);
});
