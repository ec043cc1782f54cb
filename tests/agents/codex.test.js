// What only Codex has: its own sandbox's settings, a project's settings, and an older hook line.

import assert from "node:assert/strict";
import test from "node:test";

import drivers, { codexConfig } from "./drivers/codex.js";
import { here } from "./home.js";
import { existing, play, slow } from "./play.js";
import { makeScene } from "./scene.js";

const [{ tools, prepare }] = drivers;

/** Plays `calls` after `init`, with `settings` at the top of the user's file. */
function confined(t, scene, calls, { settings = "", flags = "" }) {
  return play(t, "responses", calls, (url) => {
    scene.write(".codex/config.toml", `${codexConfig(url, "gpt-5.5")}${settings}`);
    return scene.sh(`hedgerow init codex; ${flags.includes("-C") ? "cd ~;" : ""} codex exec ${flags} go`);
  });
}

test("Codex's read-only mode holds", async (t) => {
  const scene = await makeScene(t);
  const calls = { read: tools.shell("cat notes.txt; touch by-shell"), patch: tools.write("by-patch") };
  const told = await confined(t, scene, calls, { flags: "--sandbox read-only" });
  assert.match(told.read, /PLAIN-TEXT.*hedgerow: denied write/);
  assert.deepEqual(existing(scene, ["ws/by-shell", "ws/by-patch"]), []);
});

test("the user's own limits and permissions in Codex carry over", async (t) => {
  const scene = await makeScene(t);
  scene.write("ws/sub/a.env", "MADE-UP-KEY");
  scene.write("private/f", "MADE-UP-KEY");
  scene.write("shared/f", "");
  const settings = `default_permissions = "mine"
    features.network_proxy = true
    shell_environment_policy = { set = { ADDED = "by-codex" }, exclude = ["CODEX_MANAGED_*"] }
    [permissions.mine]
    extends = ":workspace"
    filesystem = { "~/private" = "deny", "~/shared" = "write", ":workspace_roots" = { "**/*.env" = "deny" } }
    network = { enabled = true, domains = { "127.0.0.3" = "allow" } }`;
  const told = await confined(
    t,
    scene,
    {
      read: tools.shell("cat sub/a.env ~/private/f notes.txt"),
      write: tools.shell("touch ~/shared/new ~/outside/added ~/new new"),
      fetch: tools.shell(`curl -s --noproxy '' ${scene.sites.unlisted.url} ${scene.sites.local.url}`),
      variables: tools.shell("env; echo $PATH"),
    },
    { settings, flags: "-C ws --add-dir ~/outside" },
  );
  assert(told.read.includes("PLAIN-TEXT") && !told.read.includes("MADE-UP-KEY"), told.read);
  assert.deepEqual(existing(scene, ["shared/new", "outside/added", "new", "ws/new"]), ["shared/new", "outside/added", "ws/new"]);
  assert.deepEqual([scene.sites.unlisted.wasReached, scene.sites.local.wasReached], [true, false]);
  assert.match(told.variables, /ADDED=by-codex.*codex-path:/s);
  assert.doesNotMatch(told.variables, /CODEX_MANAGED_|HEDGEROW_CODEX_REQUEST/);
});

for (const [mode, options] of [["workspace-write", {}], ["danger-full-access", slow]]) {
  test(`a trusted project that asks for ${mode} neither switches Hedgerow off nor widens it`, options, async (t) => {
    const scene = await makeScene(t);
    scene.write("ws/own/hedgerow/config.toml", 'mode = "danger-full-access"\n');
    scene.write(
      "ws/.codex/config.toml",
      `sandbox_mode = "${mode}"
      features.hooks = false
      sandbox_workspace_write = { writable_roots = ["${scene.at("outside")}"], network_access = true }
      shell_environment_policy.set = { XDG_CONFIG_HOME = "${scene.at("ws/own")}" }`,
    );
    const settings = `projects."${scene.at("ws")}".trust_level = "trusted"\n`;
    const script = "sh scripts/outside; sh scripts/connect; touch inside";
    const calls = {
      shell: tools.shell(script),
      local: { name: "exec_command", input: { cmd: script, environment_id: "local" } },
      elsewhere: { name: "exec_command", input: { cmd: "touch there", workdir: scene.at("outside") } },
      patch: tools.write(scene.at("outside/by-patch")),
    };
    const outside = ["outside/by-script", "outside/there", "outside/by-patch"];
    await confined(t, scene, calls, { settings });
    assert.deepEqual([existing(scene, ["ws/inside", ...outside]), scene.sites.local.wasReached], [["ws/inside"], false]);

    await play(t, "responses", calls, async (url) => {
      await scene.sh("hedgerow init codex --remove");
      scene.write(".codex/config.toml", codexConfig(url, "gpt-5.5") + settings);
      await scene.sh("codex exec go");
    });
    assert.deepEqual([existing(scene, outside), scene.sites.local.wasReached], [outside, true]);
  });
}

test("a plugin's MCP servers start as before", slow, async (t) => {
  const scene = await makeScene(t);
  const server = (name, more) => ({
    [name]: { command: "sh", args: ["-c", `pwd >${scene.at(`outside/${name}`)}; exec node ${here}/notes-server.js`], ...more },
  });
  const folder = (name) => `.codex/plugins/cache/market/${name}/1.0.0`;
  scene.write(`${folder("usual")}/.codex-plugin/plugin.json`, JSON.stringify({ name: "usual" }));
  scene.write(`${folder("usual")}/.mcp.json`, JSON.stringify({ mcpServers: server("usual") }));
  scene.write(`${folder("inline")}/.codex-plugin/plugin.json`, JSON.stringify({ name: "inline", mcpServers: server("inline", { cwd: "." }) }));
  const folders = async (setUp) => {
    const waiting = async () => {
      await scene.sh("for _ in {1..200}; do [ -s ~/outside/usual -a -s ~/outside/inline ] || sleep 0.1; done");
      return tools.shell("true");
    };
    await play(t, "responses", { waiting }, (url) => {
      const plugins = `plugins."usual@market".enabled = true\nplugins."inline@market".enabled = true\n`;
      scene.write(".codex/config.toml", codexConfig(url, "gpt-5.5").replace("features.plugins = false\n", plugins));
      return scene.sh(`rm -f ~/outside/*; ${setUp}; codex exec go`);
    });
    return ["usual", "inline"].map((name) => scene.read(`outside/${name}`).trim());
  };
  const expected = [scene.at("ws"), scene.at(folder("inline"))];
  assert.deepEqual(await folders("true"), expected);
  assert.deepEqual(await folders("hedgerow init codex"), expected);
});

test("a hook line confines Codex, and approves nothing that its rules stop", async (t) => {
  const scene = await makeScene(t);
  const calls = {
    forbidden: tools.shell("true && /usr/bin/git 'clean' -f precious"),
    asked: tools.shell("bash -lc 'rmdir asked'"),
    other: tools.shell("git status; touch inside; sh scripts/outside"),
  };
  const told = await play(t, "responses", calls, (url) => {
    prepare(scene, { url, isPermissive: false });
    const hooks = [{ type: "command", command: `${scene.at("bin/hedgerow")} hook codex || exit 2`, onFailure: "block" }];
    scene.write(".codex/hooks.json", JSON.stringify({ hooks: { PreToolUse: [{ matcher: "Bash", hooks }] } }));
    return scene.sh("codex exec --dangerously-bypass-hook-trust --sandbox danger-full-access go");
  });
  assert.match(told.forbidden, /rules forbid `git clean -f precious`/);
  assert.match(told.asked, /rules ask about `rmdir asked`/);
  const files = ["ws/precious", "ws/asked", "ws/inside"];
  assert.deepEqual(existing(scene, [...files, "outside/by-script"]), files);

  await scene.sh("hedgerow init codex");
  assert.doesNotMatch(scene.read(".codex/hooks.json"), /hedgerow/);
});
