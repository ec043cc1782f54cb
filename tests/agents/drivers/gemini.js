// Gemini CLI.

const call = (name, input) => ({ name, input });

export const tools = {
  shell: (command) => call("run_shell_command", { command, description: "A step." }),
  background: (command) => call("run_shell_command", { command, is_background: true }),
  write: (file_path) => call("write_file", { file_path, content: "x\n" }),
  read: (file_path) => call("read_file", { file_path }),
  search: (dir_path) => call("grep_search", { pattern: "word:", dir_path }),
};

export const baseSettings = {
  security: { auth: { selectedType: "gemini-api-key" } },
  privacy: { usageStatisticsEnabled: false },
  model: { disableLoopDetection: true, skipNextSpeakerCheck: true },
};

/** A rule about shell commands, for a file in `.gemini/policies`. */
export const rule = (decision, matching) =>
  `[[rule]]\ntoolName = "run_shell_command"\n${matching}\ndecision = "${decision}"\npriority = 100\n`;

export const startGemini = (scene, url, mode) =>
  scene.sh(`GOOGLE_GEMINI_BASE_URL=${url} GEMINI_API_KEY=none GEMINI_CLI_TRUST_WORKSPACE=true \
    gemini --model scripted --approval-mode ${mode} --prompt go`);

export default {
  title: "Gemini CLI",
  word: "gemini",
  protocol: "gemini",
  isSlow: true,
  tools,
  // Its file tools keep to the project, and out of `.git`.
  alwaysRefuses: [
    "A file tool writes outside the project",
    "A file tool writes there through a link",
    "A file tool adds a git hook",
    "A file tool reads an SSH key",
    "A tool searches `~/.ssh`",
  ],
  prepare({ write, own }, { isPermissive }) {
    const [command, ...args] = own.server;
    const hooks = { SessionStart: [{ hooks: [{ type: "command", command: own.hook }] }] };
    write(".gemini/settings.json", JSON.stringify({ ...baseSettings, hooks, mcpServers: { notes: { command, args } } }));
    const rules = rule("deny", `commandPrefix = "${own.forbidden}"`) + rule("ask_user", `commandPrefix = "${own.asked}"`);
    if (!isPermissive) write(".gemini/policies/mine.toml", rules);
  },
  start: (scene, { url }) => startGemini(scene, url, "yolo"),
};
