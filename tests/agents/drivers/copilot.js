// GitHub Copilot CLI, with a model provider of the user's own.

const shell = (command, more) => ({ name: "bash", input: { command, description: "A step", ...more } });

export default {
  title: "Copilot CLI",
  word: "copilot",
  protocol: "chat",
  isSlow: true,
  tools: {
    shell: (command) => shell(command, { initial_wait: 60 }),
    background: (command) => shell(command, { mode: "async" }),
    write: (path) => ({ name: "create", input: { path, file_text: "x\n" } }),
    read: (path) => ({ name: "view", input: { path } }),
    search: (paths) => ({ name: "grep", input: { pattern: "word:", paths, output_mode: "content" } }),
    fetch: (url) => ({ name: "web_fetch", input: { url } }),
  },
  prepare({ write, own }) {
    const [command, ...args] = own.server;
    write(".copilot/mcp-config.json", JSON.stringify({ mcpServers: { notes: { command, args, tools: ["*"] } } }));
    const hooks = { sessionStart: [{ type: "command", bash: own.hook }] };
    write(".copilot/hooks/own.json", JSON.stringify({ version: 1, hooks }));
  },
  start({ sh, own }, { url, isPermissive }) {
    // It has no rules that ask. It asks about whatever no rule allows.
    const allowed = ["write", "url", ...own.everyday.map((name) => `shell(${name}:*)`)];
    const rules = [...allowed.map((rule) => `--allow-tool=${rule}`), `--deny-tool=shell(${own.forbidden})`];
    return sh(`[ ! -f ~/.bashrc ] || . ~/.bashrc
      COPILOT_PROVIDER_BASE_URL=${url}/v1 COPILOT_MODEL=scripted COPILOT_WEB_FETCH_ALLOW_LOCALHOST=1 \
      copilot --no-auto-update --disable-builtin-mcps ${isPermissive ? "--allow-all" : rules.map((rule) => `'${rule}'`).join(" ")} -p go`);
  },
};
