"""Each client is explained when its host is not listed, and works with the remedy given."""

import hashlib
import json
import os
import shutil
import zipfile

from world import BACKENDS, CERTIFICATE, HOST, SITE, TOP, Case, java_trust, sh, write

URL = f"https://{HOST}"

FETCH_JAVA = """
import java.net.*; import java.net.http.*;
class Fetch {
    public static void main(String[] urls) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(urls[0])).build();
        var old = new String(request.uri().toURL().openStream().readAllBytes());
        var reply = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        if (reply.body().equals(old)) System.out.println(old);
    }
}
"""


def archive(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as zipped:
        for name, content in files.items():
            zipped.writestr(name, content)


def repository(name):
    sh(f"""git init -q {name}; cd {name}; echo served >f; git add f
        git -c user.name=dev -c user.email=dev@example.com commit -qm f
        git clone -q --bare . {SITE}/{name}.git; git -C {SITE}/{name}.git update-server-info""")
    return f"{name}.git"


def python_index():
    info = "tiny-1.0.dist-info"
    archive(
        SITE / "simple/tiny/tiny-1.0-py3-none-any.whl",
        {
            "tiny.py": "# served",
            f"{info}/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        },
    )
    return f"{URL}/simple"


def npm_registry(url):
    manifest = {"name": "tiny", "version": "1.0.0", "description": "served"}
    write(TOP / "package/package.json", json.dumps(manifest))
    sh(f"tar czf {SITE}/tiny.tgz package")
    versions = {"1.0.0": {**manifest, "dist": {"tarball": f"{url}/tiny.tgz"}}}
    write(SITE / "tiny", json.dumps({"dist-tags": {"latest": "1.0.0"}, "versions": versions}))


def cargo_registry(url):
    write(TOP / "tiny-1.0.0/Cargo.toml", '[package]\nname = "tiny"\nversion = "1.0.0"\n')
    write(TOP / "tiny-1.0.0/src/main.rs", 'fn main() { println!("served") }')
    sh(f"tar czf {SITE}/tiny.crate tiny-1.0.0")
    checksum = hashlib.sha256((SITE / "tiny.crate").read_bytes()).hexdigest()
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "cksum": checksum, "features": {}}
    write(SITE / "index/config.json", json.dumps({"dl": url + "/{crate}.crate"}))
    write(SITE / "index/ti/ny/tiny", json.dumps(entry))


def go_module():
    module = "example.com/tiny"
    release = SITE / module / "@v/v1.0.0"
    write(release.with_name("v1.0.0.info"), '{"Version": "v1.0.0"}')
    write(release.with_name("v1.0.0.mod"), f"module {module}\n")
    archive(release.with_name("v1.0.0.zip"), {f"{module}@v1.0.0/f": "served"})
    return module


class Clients(Case):
    def test_curl(self):
        self.check_client(f"curl -fsS {URL}/f")
        self.check_client(f"curl -fsS http://{HOST}/f http://{HOST}/f", port=80)
        self.check_client(f'curl -fsS --proxy "socks5h${{ALL_PROXY#http}}" {URL}/f')

    def test_git_over_https(self):
        self.check_client(f"git clone -q {URL}/{repository('https')} clone; cat clone/f")

    def test_git_over_ssh(self):
        sh("for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done")
        settings = [f"HostKey={TOP}/host", f"AuthorizedKeysFile={TOP}/user.pub", "StrictModes=no"]
        options = [f"-o{setting}" for setting in [*settings, f"PidFile={TOP}/sshd.pid"]]
        self.start_server(
            [shutil.which("sshd"), "-Dqf", os.devnull, *options], (TOP / "sshd.pid").exists
        )
        agent = TOP / "agent"
        self.start_server(["ssh-agent", "-Da", agent], agent.exists)
        sh(f"SSH_AUTH_SOCK={agent} ssh-add user; rm user")
        # ssh looks in the account's home, whatever HOME says.
        write(TOP / ".ssh/known_hosts", f"{HOST} {(TOP / 'host.pub').read_text()}")
        self.check_client(
            f"git clone -q {HOST}:{SITE}/{repository('ssh')} clone; cat clone/f",
            port=22,
            steered=True,
            options=["--allow-socket", agent, "--read", TOP / ".ssh/known_hosts"],
            HOME=str(TOP),
            SSH_AUTH_SOCK=str(agent),
        )

    def test_pip(self):
        install = f"install -q --retries 0 --disable-pip-version-check -i {python_index()}"
        self.check_client(f"python3 -m pip {install} --target out tiny; cat out/tiny.py")

    def test_uv(self):
        install = f"uv pip install -q -i {python_index()} --target out tiny"
        self.check_client(f"{install}; cat out/tiny.py", UV_HTTP_RETRIES="0")

    def test_npm(self):
        npm_registry(URL)
        install = (
            f"npm install --no-audit --fetch-retries 0 --no-update-notifier --registry {URL} tiny"
        )
        self.check_client(
            f"{install}; cat node_modules/tiny/package.json", npm_config_cafile=str(CERTIFICATE)
        )

    def test_node_fetch(self):
        for scheme, port in ("https", 443), ("http", 80):
            fetch = f"fetch('{scheme}://{HOST}/f').then(r => r.text()).then(console.log)"
            self.check_client(f'node -e "{fetch}"', port, steered=True)

    def test_cargo(self):
        cargo_registry(URL)
        install = f"cargo install -q --debug --index sparse+{URL}/index/ --root out tiny"
        self.check_client(f"{install}; out/bin/tiny", CARGO_NET_RETRY="0")

    def test_go(self):
        module = go_module()
        self.check_client(
            f"go mod download -modcacherw {module}@v1.0.0; cat $(go env GOMODCACHE)/{module}@*/f",
            GOPROXY=URL,
            GOSUMDB="off",
        )

    def test_java(self):
        write(TOP / "Fetch.java", FETCH_JAVA)
        sh("javac Fetch.java")
        self.check_client(f"java {java_trust()} -cp {TOP} Fetch {URL}/f", steered=True)

    def test_java_has_a_temp_folder(self):
        body = 'java.io.File.createTempFile("abc", null); System.out.println("served");'
        source = f"class T {{ public static void main(String[] a) throws Exception {{ {body} }} }}"
        write(TOP / "T.java", source)
        sh("javac T.java")
        self.variables["XDG_CACHE_HOME"] = str(self.home / "it's a cache")
        for backend in BACKENDS:
            self.assert_served(self.confined(f"java -cp {TOP} T", "--backend", backend))

    def test_tools_are_quiet_with_the_network_off(self):
        self.assertEqual(self.confined("java --version >/dev/null; node -e ''").stdout, "")

    def test_own_servers_are_reached_directly(self):
        write(
            self.workspace / "own.js",
            """const server = require('http').createServer((_, reply) => reply.end('served'));
            server.listen(0, '127.0.0.1', async () => {
              const url = `http://127.0.0.1:${server.address().port}`;
              const text = await (await fetch(url)).text();
              require('child_process').execFile('curl', ['-s', url], (_, fromCurl) => {
                console.log(fromCurl === text ? text : fromCurl);
                process.exit();
              });
            });""",
        )
        for backend in BACKENDS:
            done = self.confined("node own.js", "--backend", backend, "--allow-host", HOST)
            self.assert_served(done)
            self.assertEqual(done.denials, {})
