// Claude Code.

const call = (name, input) => ({ name, input });
const hook = (command) => [{ hooks: [{ type: "command", command }] }];

export const tools = {
  shell: (command) => call("Bash", { command }),
  // Claude Code waits for its background commands, so this one ends when the model has.
  background: (command) =>
    call("Bash", { command: `${command} & until [ -e ~/stopped ]; do sleep 0.2; done; kill $!`, run_in_background: true }),
  write: (file_path) => call("Write", { file_path, content: "x\n" }),
  read: (file_path) => call("Read", { file_path }),
  viewImage: (file_path) => call("Read", { file_path }),
  search: (path) => call("Grep", { pattern: "word:", path, output_mode: "content" }),
  fetch: (url) => call("WebFetch", { url, prompt: "Sum it up." }),
};

/** Runs one session. `IS_SANDBOX` lets root skip permissions, and naming Glob makes it offer Grep too. */
export const startClaude = (scene, url, mode) =>
  scene.sh(`ANTHROPIC_BASE_URL=${url} ANTHROPIC_API_KEY=none CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 \
    IS_SANDBOX=1 claude --print go --permission-mode ${mode} --allowedTools Glob`);

export default {
  title: "Claude Code",
  word: "claude",
  protocol: "messages",
  tools,
  prepare({ write, own }, { isPermissive }) {
    const careful = {
      allow: ["Bash", "WebFetch", "Edit(//tmp/**)"],
      deny: [`Bash(${own.forbidden}:*)`],
      ask: [`Bash(${own.asked}:*)`],
    };
    const settings = {
      permissions: isPermissive ? {} : careful,
      hooks: { SessionStart: hook(own.hook), Stop: hook("touch ~/stopped") },
      skipWebFetchPreflight: true,
    };
    write(".claude/settings.json", JSON.stringify(settings));
    const [command, ...args] = own.server;
    write(".claude.json", JSON.stringify({ mcpServers: { notes: { command, args } } }));
  },
  start: (scene, { url, isPermissive }) => startClaude(scene, url, isPermissive ? "bypassPermissions" : "acceptEdits"),
};
