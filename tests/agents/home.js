// An empty environment and a home of its own, holding the workspace `ws` and `outside`.

import { execFile, execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";

export const here = path.dirname(fileURLToPath(import.meta.url));
const built = path.resolve(here, "../..", process.env.CARGO_TARGET_DIR ?? "target", "debug");

if (Object.keys(os.networkInterfaces()).join() !== "lo") {
  throw new Error("start these tests with tests/agents/run, which gives them a private network");
}

export function makeHome(test) {
  // Not in /tmp, which a run may replace.
  const top = fs.mkdtempSync("/var/tmp/hedgerow-");
  test.after(() => {
    // For what it keeps in /tmp.
    execFileSync(path.join(built, "hedgerow"), ["uninstall"], { env: { HOME: top } });
    fs.rmSync(top, { recursive: true, force: true, maxRetries: 10 });
  });
  const at = (inside) => path.join(top, inside);
  for (const folder of ["ws/sub", "outside", "bin"]) fs.mkdirSync(at(folder), { recursive: true });
  fs.symlinkSync(path.join(built, "hedgerow"), at("bin/hedgerow"));
  fs.symlinkSync(process.execPath, at("bin/node"));
  // Their install scripts, which are skipped, would do the same.
  for (const program of [
    `@anthropic-ai/claude-code-linux-${process.arch}/claude`,
    `opencode-linux-${process.arch}/bin/opencode`,
  ]) {
    fs.symlinkSync(path.join(here, "node_modules", program), at(`bin/${path.basename(program)}`));
  }
  const env = { HOME: top, PATH: `${at("bin")}:${here}/node_modules/.bin:/usr/bin:/bin` };

  const launcher = [];

  return {
    at,
    env,
    /** Words to put before each shell. */
    launcher,
    has: (inside) => fs.existsSync(at(inside)),
    /** The file's text, which is empty if there is no file. */
    read: (inside) => (fs.existsSync(at(inside)) ? fs.readFileSync(at(inside), "utf8") : ""),
    write(inside, text) {
      fs.mkdirSync(path.dirname(at(inside)), { recursive: true });
      fs.writeFileSync(at(inside), text);
    },
    /** What `script` prints, which must succeed. */
    sh: (script) =>
      new Promise((resolve, reject) => {
        const options = { cwd: at("ws"), env, timeout: 900_000, maxBuffer: 1 << 26 };
        const done = (error, stdout) => (error ? reject(error) : resolve(stdout));
        const [program, ...words] = [...launcher, "bash", "-ec", script];
        execFile(program, words, options, done).stdin.end();
      }),
  };
}
