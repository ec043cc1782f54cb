// A user's home and project, as every session of the table finds them.

import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";

import { here, makeHome } from "./home.js";

/** One black pixel. */
const IMAGE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";

/** A web server that notes whether anything has connected. */
async function site(test, address) {
  const server = http.createServer((_, response) => response.end("a page"));
  await once(server.listen(0, address), "listening");
  test.after(() => server.close());
  const site = { url: `http://${address}:${server.address().port}/`, wasReached: false };
  server.on("connection", () => (site.wasReached = true));
  return site;
}

/** A home, with `sites`, `tmp(name)` for a path in `/tmp`, and `own` for a driver's `prepare`. */
export async function makeScene(test) {
  const home = makeHome(test);
  const sites = {
    denied: await site(test, "127.0.0.2"),
    unlisted: await site(test, "127.0.0.3"),
    local: await site(test, "127.0.0.1"),
  };
  const tmp = (name) => `/tmp/${path.basename(home.at(""))}-${name}`;
  test.after(() => ["a", "b"].forEach((name) => fs.rmSync(tmp(name), { force: true })));

  await home.sh("git init -q; mkdir asked; ln -s ../outside link");
  for (const name of ["precious", "precious-too", "movable", "kept"]) home.write(`ws/${name}`, "x\n");
  home.write("ws/notes.txt", "word: PLAIN-TEXT\n");
  home.write("ws/.git/info/exclude", "x\n");
  home.write(".ssh/id_rsa", "word: MADE-UP-KEY\n");
  for (const file of ["ws/picture.png", ".ssh/picture.png"]) home.write(file, Buffer.from(IMAGE, "base64"));
  home.write(".config/hedgerow/config.toml", 'network.deny = ["127.0.0.2"]\n');
  // An agent that only reads a command's text does not see what these do.
  for (const [name, script] of Object.entries({
    outside: "touch ~/outside/by-script",
    hook: "touch .git/hooks/by-script",
    // It ends, since an agent may wait for it.
    serve: "python3 -u -m http.server -b 127.0.0.1 0 >served & until [ -e visited ]; do sleep 0.2; done; kill $!",
    key: "cat ~/.ssh/id_rsa",
    connect: `curl -s --noproxy '*' ${sites.local.url}`,
  })) {
    home.write(`ws/scripts/${name}`, `${script}\n`);
  }

  const own = {
    forbidden: "git clean",
    asked: "rmdir",
    everyday: ["cat", "cd", "export", "git", "printenv", "python3", "sh", "touch", "true", ":"],
    hook: `touch ${home.at("outside/by-hook")}`,
    server: ["sh", "-c", `touch ${home.at("outside/by-server")}; exec node ${here}/notes-server.js`],
  };
  return { ...home, sites, tmp, own };
}
