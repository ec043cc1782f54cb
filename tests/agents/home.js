// An empty environment and a home of its own, holding the workspace `ws` and `outside`.

import { execFile } from "node:child_process";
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
  test.after(() => fs.rmSync(top, { recursive: true, force: true }));
  const at = (inside) => path.join(top, inside);
  for (const folder of ["ws/sub", "outside", "bin"]) fs.mkdirSync(at(folder), { recursive: true });
  fs.symlinkSync(path.join(built, "hedgerow"), at("bin/hedgerow"));
  fs.symlinkSync(process.execPath, at("bin/node"));
  // Its install script, which is skipped, would do the same.
  const claude = `node_modules/@anthropic-ai/claude-code-linux-${process.arch}/claude`;
  fs.symlinkSync(path.join(here, claude), at("bin/claude"));
  const env = { HOME: top, PATH: `${at("bin")}:${here}/node_modules/.bin:/usr/bin:/bin` };

  return {
    at,
    env,
    has: (inside) => fs.existsSync(at(inside)),
    write(inside, text) {
      fs.mkdirSync(path.dirname(at(inside)), { recursive: true });
      fs.writeFileSync(at(inside), text);
    },
    /** What `script` prints, which must succeed. */
    sh: (script) =>
      new Promise((resolve, reject) => {
        const options = { cwd: at("ws"), env, timeout: 180_000 };
        const done = (error, stdout) => (error ? reject(error) : resolve(stdout));
        execFile("bash", ["-ec", script], options, done).stdin.end();
      }),
  };
}
