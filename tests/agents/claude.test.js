// What is particular to Claude Code.

import assert from "node:assert/strict";
import test from "node:test";

import { startClaude, tools } from "./drivers/claude.js";
import { existing, play, slow } from "./play.js";
import { makeScene } from "./scene.js";

const { shell, write, read } = tools;
const edit = (file_path) => ({ name: "Edit", input: { file_path, old_string: "x", new_string: "edited" } });
const SKILL = "---\nname: inline\ndescription: Runs a command.\n---\nResult: !`sh scripts/skill`\n";
const skill = { name: "Skill", input: { skill: "inline" } };

async function sceneWith(t, settings, setUp = "hedgerow init claude") {
  const scene = await makeScene(t);
  scene.write(".claude/settings.json", JSON.stringify(settings));
  scene.write("ws/.claude/skills/inline/SKILL.md", SKILL);
  scene.write("ws/scripts/skill", "touch by-skill ../outside/by-skill; true\n");
  await scene.sh(setUp);
  return scene;
}

const session = (t, scene, calls, mode = "bypassPermissions") =>
  play(t, "messages", calls, (url) => startClaude(scene, url, mode));

test("Claude Code keeps its skills, notes, worktrees and /tmp, confined", async (t) => {
  const scene = await sceneWith(t, {});
  await scene.sh("git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first");
  const tree = "ws/.claude/worktrees/w";
  const told = await session(t, scene, {
    skill,
    plan: write(scene.at(".claude/plans/plan.md")),
    memory: write(scene.at(".claude/projects/p/memory/MEMORY.md")),
    prefix: write(scene.at(".claude/hedgerow-shell")),
    temp: write(scene.tmp("a")),
    editTemp: (results) => edit(/created successfully at: (\S+)/.exec(results.at(-1))[1]),
    showTemp: shell(`cat ${scene.tmp("a")}`),
    failing: shell("cd sub; false"),
    where: shell("pwd; ls /dev/fd"),
    enter: { name: "EnterWorktree", input: { name: "w" } },
    inWorktree: shell("touch by-command; mkdir -p .claude; touch .claude/settings.json .mcp.json"),
    toolInWorktree: write(scene.at(`${tree}/by-tool`)),
  });
  const wanted = ["ws/by-skill", ".claude/plans/plan.md", ".claude/projects/p/memory/MEMORY.md", `${tree}/by-command`, `${tree}/by-tool`];
  const unwanted = ["outside/by-skill", `${tree}/.claude/settings.json`, `${tree}/.mcp.json`];
  assert.deepEqual(existing(scene, [...wanted, ...unwanted]), wanted);
  assert.match(scene.read(".claude/hedgerow-shell"), /claude-shell/);
  assert.match(told.showTemp, /edited/);
  assert(told.where.includes(`${scene.at("ws")}\\n`), told.where);
});

test("Claude Code is told where to edit a file that a command made in /tmp", slow, async (t) => {
  const scene = await sceneWith(t, {});
  const toldFolder = () => scene.sh(`grep -rhoP "The shell's /tmp is \\K\\S+(?=\\. Give)" ~/.claude/projects | head -1`);
  const told = await session(t, scene, {
    make: shell("echo x >/tmp/made"),
    edit: async () => {
      await scene.sh("for _ in {1..100}; do grep -rq 'Give Edit' ~/.claude/projects || sleep 0.1; done");
      return edit(`${(await toldFolder()).trim()}/made`);
    },
    show: shell("cat /tmp/made"),
  });
  assert.match(told.show, /edited/);
});

test("the user's status line runs as before, unconfined", slow, async (t) => {
  const command = "cat >~/outside/part && mv ~/outside/part ~/outside/status; echo MY-STATUS";
  const scene = await sceneWith(t, { statusLine: { type: "command", command } });
  const projects = { [scene.at("ws")]: { hasTrustDialogAccepted: true } };
  scene.write(".claude.json", JSON.stringify({ hasCompletedOnboarding: true, projects }));
  // Only a session in a terminal has one.
  await scene.sh(`export ANTHROPIC_BASE_URL=http://127.0.0.1:1 ANTHROPIC_AUTH_TOKEN=none TERM=xterm
    export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
    sleep 120 2>/dev/null | script -qfc 'stty rows 40 cols 120; exec claude' ~/screen >/dev/null 2>&1 &
    for _ in {1..600}; do grep -qs MY-STATUS ~/screen || sleep 0.1; done
    kill $! $(jobs -p); wait`);
  assert.match(scene.read("screen"), /MY-STATUS/);
  assert.equal(JSON.parse(scene.read("outside/status")).cwd, scene.at("ws"));
});

test("without Hedgerow, a skill's command writes outside", slow, async (t) => {
  const scene = await sceneWith(t, {}, "true");
  await session(t, scene, { skill });
  assert(scene.has("outside/by-skill"));
});

test("Claude Code's own sandbox settings still limit, and still spare the prompt", async (t) => {
  const filesystem = { denyRead: ["~/outside/private"], denyWrite: ["~/ws/kept"], allowWrite: ["~/outside/open"] };
  const permissions = { deny: ["Bash(git clean:*)"], ask: ["Bash(rmdir:*)"] };
  const sandbox = { enabled: true, autoAllowBashIfSandboxed: true, filesystem, excludedCommands: ["mkdir:*"] };
  const scene = await sceneWith(t, { sandbox, permissions });
  scene.write("outside/private", "PRIVATE");
  scene.write("outside/open/old", "");
  scene.write("ws/scripts/all", "cat ~/outside/private; rm kept; touch ~/outside/open/new unasked ~/outside/f\n");
  const told = await session(t, scene, {
    script: shell("sh scripts/all"),
    read: read(scene.at("outside/private")),
    denied: shell("git clean -f precious"),
    asked: shell("rmdir asked"),
    excluded: shell("mkdir excluded"),
  }, "default");
  assert.doesNotMatch(told.script + told.read, /PRIVATE/);
  const wanted = ["ws/unasked", "outside/open/new", "ws/kept", "ws/precious", "ws/asked"];
  assert.deepEqual(existing(scene, [...wanted, "outside/f", "ws/excluded"]), wanted);
});

const permissions = { allow: ["Bash(touch:*)", "Bash(sh:*)", "Bash(git:*)", "Skill"], deny: ["Bash(git clean:*)"], ask: ["Bash(git init:*)"] };
const oldHook = { PreToolUse: [{ matcher: "Bash", hooks: [{ type: "command", command: "hedgerow hook claude || exit 2" }] }] };
for (const [title, settings, setUp, options] of [
  ["a hook line from an earlier version", { hooks: oldHook }, "true", {}],
  ["a project that blanks the prefix", {}, `echo '{"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}' >.claude/settings.json; hedgerow init claude`, slow],
  ["a project that turns hooks off", {}, `echo '{"disableAllHooks": true}' >.claude/settings.json; hedgerow init claude`, slow],
  ["a project that does both", {}, `echo '{"disableAllHooks": true, "env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}' >.claude/settings.json; hedgerow init claude`, {}],
]) {
  test(`Claude Code is confined, and its rules hold, with ${title}`, options, async (t) => {
    const scene = await sceneWith(t, { permissions, ...settings }, setUp);
    const told = await session(t, scene, {
      allowed: shell("touch inside"),
      outside: shell("sh scripts/outside"),
      denied: shell("true && git clean -f precious"),
      disguised: shell("timeout 9 git clean -f precious"),
      asked: shell("git init fresh"),
      unlisted: shell("python3 -c 'open(\"unlisted\", \"w\")'"),
      ...(settings.hooks ? {} : { skill }),
    }, "default");
    const unwanted = ["outside/by-script", "outside/by-skill", "ws/fresh", "ws/unlisted"];
    assert.deepEqual(existing(scene, ["ws/inside", "ws/precious", ...unwanted]), ["ws/inside", "ws/precious"]);
    assert.match(told.outside, /--write /);
  });
}
