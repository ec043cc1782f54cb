// Each real agent, with the hook that `hedgerow init` installs, against a scripted model.

import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";

import { makeHome } from "./home.js";
import { codexConfig, scriptedModel } from "./model.js";

const agents = {
  claude: {
    shell: (command) => ({ name: "Bash", input: { command } }),
    start: (home, url) =>
      home.sh(`ANTHROPIC_BASE_URL=${url} ANTHROPIC_API_KEY=none CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 \
        claude --print go --permission-mode default --allowedTools Bash`),
  },
  codex: {
    shell: (cmd, workdir) => ({ name: "exec_command", input: { cmd, workdir } }),
    start(home, url) {
      home.write(".codex/config.toml", codexConfig(url));
      // That flag stands for the user's approval in /hooks.
      return home.sh(
        "codex exec --skip-git-repo-check --dangerously-bypass-hook-trust --sandbox danger-full-access go",
      );
    },
  },
  gemini: {
    shell: (command, dir_path) => ({ name: "run_shell_command", input: { command, dir_path } }),
    prepare(home) {
      const security = { auth: { selectedType: "gemini-api-key" } };
      home.write(".gemini/settings.json", JSON.stringify({ security, privacy: { usageStatisticsEnabled: false } }));
    },
    start: (home, url) =>
      home.sh(`GOOGLE_GEMINI_BASE_URL=${url} GEMINI_API_KEY=none GEMINI_CLI_TRUST_WORKSPACE=true \
        gemini --model scripted --yolo --prompt go`),
  },
};

for (const [name, agent] of Object.entries(agents)) {
  const session = async (t, home, calls) => {
    const model = await scriptedModel(t, name, calls);
    await agent.start(home, model.url);
    assert.equal(model.results.length, calls.length);
    return model.results;
  };

  test(`${name} writes only in the workspace, and its model hears the remedy`, async (t) => {
    const home = makeHome(t);
    const writeOutside = agent.shell("touch ~/outside/f");
    const text = `it's "$HOME" \\ ! é`;
    agent.prepare?.(home);
    await home.sh(`hedgerow init ${name}`);
    const results = await session(t, home, [
      agent.shell(`cat >inside <<'END'\n${text}\nEND`),
      writeOutside,
      agent.shell("touch ~/ws/from-below", home.at("ws/sub")),
    ]);
    assert.equal(fs.readFileSync(home.at("ws/inside"), "utf8"), `${text}\n`);
    assert(!home.has("outside/f") && home.has("ws/from-below"));
    assert(results[1].includes(`--write ${home.at("outside")}`), results[1]);

    await home.sh(`hedgerow init ${name} --remove`);
    await session(t, home, [writeOutside]);
    assert(home.has("outside/f"), "without the hook, the write succeeds");
  });

  test(`${name} runs nothing once the hook's executable is gone`, async (t) => {
    const home = makeHome(t);
    agent.prepare?.(home);
    await home.sh(`cp ~/bin/hedgerow ~; ~/hedgerow init ${name}; rm ~/hedgerow`);
    await session(t, home, [agent.shell("touch inside")]);
    assert(!home.has("ws/inside"));
  });
}
