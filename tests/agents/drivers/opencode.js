// opencode, with a model provider of the user's own.

import fs from "node:fs";

const shell = (command) => ({ name: "bash", input: { command, description: "A step" } });

export default {
  title: "opencode",
  word: "opencode",
  protocol: "chat",
  isSlow: true,
  tools: {
    shell,
    write: (filePath) => ({ name: "write", input: { filePath, content: "x\n" } }),
    read: (filePath) => ({ name: "read", input: { filePath } }),
    search: (path) => ({ name: "grep", input: { pattern: "word:", path } }),
    fetch: (url) => ({ name: "webfetch", input: { url, format: "text" } }),
  },
  prepare({ at, write, own }, { url, isPermissive }) {
    // opencode would download ripgrep. Claude Code is that too, by this name.
    fs.symlinkSync(at("bin/claude"), at("bin/rg"));
    const bash = { "*": "allow", [`${own.forbidden} *`]: "deny", [`${own.asked} *`]: "ask" };
    const settings = {
      snapshot: false,
      model: "scripted/scripted",
      provider: { scripted: { npm: "@ai-sdk/openai-compatible", options: { baseURL: `${url}/v1` }, models: { scripted: {} } } },
      permission: isPermissive ? "allow" : { bash },
      mcp: { notes: { type: "local", command: own.server } },
      // Otherwise the first refusal ends the session.
      experimental: { continue_loop_on_deny: true },
    };
    write(".config/opencode/opencode.json", JSON.stringify(settings));
    const hook = `(await import("node:child_process")).execSync(${JSON.stringify(own.hook)})`;
    write(".config/opencode/plugins/own.js", `export const Own = async () => (${hook}, {});\n`);
  },
  // With no network, it would wait long for a package that plugins may import.
  start: ({ sh }) =>
    sh("npm_config_offline=true OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_AUTOUPDATE=1 opencode run --title test go"),
};
