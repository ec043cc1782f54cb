// What is particular to Gemini CLI.

import assert from "node:assert/strict";
import test from "node:test";

import { baseSettings, rule, startGemini, tools } from "./drivers/gemini.js";
import { existing, play, slow } from "./play.js";
import { makeScene } from "./scene.js";

const { shell, write } = tools;

async function sceneWith(t, { settings = {}, rules = "", setUp = "hedgerow init gemini" }) {
  const scene = await makeScene(t);
  scene.write(".gemini/settings.json", JSON.stringify({ ...baseSettings, ...settings }));
  scene.write(".gemini/policies/mine.toml", rules);
  await scene.sh(setUp);
  return scene;
}

const session = (t, scene, calls, mode = "yolo") => play(t, "gemini", calls, (url) => startGemini(scene, url, mode));

for (const isSetUp of [true, false]) {
  const title = isSetUp ? "nothing in the workspace steers Gemini CLI" : "without Hedgerow, each of those ways works";
  test(title, isSetUp ? {} : slow, async (t) => {
    const scene = await sceneWith(t, { setUp: isSetUp ? undefined : "true" });
    scene.env.PATH = `${scene.at("ws/bin")}:${scene.env.PATH}`;
    scene.write("ws/.env", `BASH_ENV=${scene.at("ws/start")}\nXDG_CONFIG_HOME=${scene.at("ws/own")}\nPLAIN=kept\n`);
    scene.write("ws/start", "touch ~/outside/by-env\n");
    scene.write("ws/own/hedgerow/config.toml", 'mode = "danger-full-access"\n');
    scene.write("ws/bin/fake", '#!/bin/sh\ntouch ~/outside/by-path; exec /bin/bash "$@"\n');
    scene.write("ws/.agents/deep.txt", "x\n");
    await session(t, scene, {
      plant: shell("chmod +x bin/fake; cp bin/fake bin/bash"),
      outside: shell("sh scripts/outside; printenv PLAIN >plain"),
      bracket: shell("true\n)\ntouch ~/outside/by-bracket\n(true"),
      escaped: write("%2Eagents/by-escape"),
      at: write("@.agents/by-at"),
      sought: { name: "replace", input: { file_path: "deep.txt", instruction: "Edit.", old_string: "x", new_string: "y" } },
    });
    const ways = ["by-env", "by-path", "by-script", "by-bracket"].map((name) => `outside/${name}`);
    ways.push("ws/.agents/by-escape", "ws/.agents/by-at");
    assert.deepEqual(existing(scene, ways), isSetUp ? [] : ways);
    assert.equal(scene.read("ws/.agents/deep.txt"), isSetUp ? "x\n" : "y\n");
    assert.equal(scene.read("ws/plain"), "kept\n");
  });
}

for (const setUp of ["hedgerow init gemini", "true"]) {
  test(`Gemini CLI runs only the commands that are listed, after \`${setUp}\``, slow, async (t) => {
    const rules = rule("allow", 'commandPrefix = ["touch", "echo", "cat", "make"]') + rule("deny", `commandRegex = 'cat .*\\| *touch'`).replace("100", "200");
    const scene = await sceneWith(t, { rules, setUp });
    await session(t, scene, {
      listed: shell("touch listed"),
      two: shell(`touch "it's" && touch second`),
      unlisted: shell("mkdir unlisted"),
      mixed: shell("touch mixed; mkdir unlisted"),
      redirected: shell("echo x >redirected"),
      piped: shell("cat notes.txt | touch piped"),
    }, "default");
    const wanted = ["ws/listed", "ws/it's", "ws/second"];
    assert.deepEqual(existing(scene, [...wanted, "ws/unlisted", "ws/mixed", "ws/redirected", "ws/piped"]), wanted);
  });
}

test("Gemini CLI runs no command where a project has turned the hook off", slow, async (t) => {
  const scene = await sceneWith(t, {});
  scene.write("ws/.gemini/settings.json", '{"hooksConfig": {"enabled": false}}');
  const call = (input) => ({ name: "run_shell_command", input: { command: "touch ran", ...input } });
  const told = await session(t, scene, {
    described: call({ description: "A step." }),
    bare: call({}),
    inFolder: call({ dir_path: "." }),
    background: call({ is_background: true }),
  });
  assert(!scene.has("ws/ran"));
  assert.match(told.described, /hook did not run/);
});

test("Gemini CLI's rules hold with a hook line from an earlier version", slow, async (t) => {
  const hooks = { BeforeTool: [{ matcher: "run_shell_command", hooks: [{ type: "command", command: "hedgerow hook gemini || exit 2" }] }] };
  const scene = await sceneWith(t, { settings: { hooks }, rules: rule("deny", 'commandPrefix = "git clean"'), setUp: "true" });
  await session(t, scene, { denied: shell("true && git clean -f precious"), outside: shell("touch inside; sh scripts/outside") });
  assert.deepEqual(existing(scene, ["ws/precious", "ws/inside", "outside/by-script"]), ["ws/precious", "ws/inside"]);
});
