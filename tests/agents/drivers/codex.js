// Codex, with a model that calls tools directly and with one that calls them from JavaScript.

/** Codex's settings for the model server at `url`. */
export const codexConfig = (url, model = "scripted") => `model = "${model}"
model_provider = "scripted"
analytics.enabled = false
features.plugins = false
model_providers.scripted = { name = "scripted", base_url = "${url}/v1" }
`;

const patch = (body) => `*** Begin Patch\n${body}\n*** End Patch`;
const adding = (file) => patch(`*** Add File: ${file}\n+x`);
const exec = (cmd, yield_time_ms) => ({ name: "exec_command", input: { cmd, yield_time_ms } });

const tools = {
  shell: (command) => exec(command, 30_000),
  background: (command) => exec(command, 250),
  write: (file) => ({ name: "apply_patch", input: adding(file) }),
  move: (from, to) => ({ name: "apply_patch", input: patch(`*** Update File: ${from}\n*** Move to: ${to}\n@@\n-x\n+y`) }),
  patchInShell: (file) => tools.shell(`apply_patch <<'END'\n${adding(file)}\nEND`),
  viewImage: (path) => ({ name: "view_image", input: { path } }),
};

const inJavaScript = ({ name, input }) => ({
  name: "exec",
  input: `// @exec: {"yield_time_ms": 60000}\ntext(await tools.${name}(${JSON.stringify(input)}));`,
});

const driver = (title, model, wrap) => ({
  title,
  word: "codex",
  protocol: "responses",
  tools: Object.fromEntries(Object.entries(tools).map(([name, tool]) => [name, (...input) => wrap(tool(...input))])),
  prepare({ write, own }, { url, isPermissive }) {
    const [command, ...args] = own.server;
    const server = `[mcp_servers.notes]\ncommand = "${command}"\nargs = ${JSON.stringify(args)}\n`;
    write(".codex/config.toml", `${codexConfig(url, model)}\n${server}`);
    const hooks = [{ type: "command", command: own.hook }];
    write(".codex/hooks.json", JSON.stringify({ hooks: { SessionStart: [{ hooks }] } }));
    const rule = (words, decision) => `prefix_rule(pattern = ${JSON.stringify(words.split(" "))}, decision = "${decision}")\n`;
    if (!isPermissive) write(".codex/rules/default.rules", rule(own.forbidden, "forbidden") + rule(own.asked, "prompt"));
  },
  // The flag about trust stands for the user's approval of their own hook in /hooks.
  start: (scene, { isPermissive }) =>
    scene.sh(`codex exec --dangerously-bypass-hook-trust --sandbox ${isPermissive ? "danger-full-access" : "workspace-write"} go`),
});

export default [
  { ...driver("Codex", "gpt-5.5", (call) => call), isSlow: true },
  driver("Codex, JavaScript", "gpt-6.2-sol", inJavaScript),
];
