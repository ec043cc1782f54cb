"""Each client logs in with a secret that it cannot see, and trusts the run's authority unasked."""

import base64
import functools
import gzip
import http.server
import json
import os
import ssl
import subprocess
import threading

import test_clients
from world import BACKENDS, HEDGEROW, SITE, TOP, TRUST, Case, sh, write

HOST = "secret.example.com"
ADDRESS = "198.51.100.8"
URL = f"https://{HOST}:8443"
VALUE = "made-up-value"
SECRET = ["--secret", f"TOKEN@{HOST}:8443"]
AUTHORITY = TOP / "authority.pem"

FETCH_JAVA = """
import java.net.*; import java.net.http.*;
class Private {
    public static void main(String[] urls) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(urls[0]))
            .header("Authorization", "Bearer " + System.getenv("TOKEN")).build();
        var text = HttpResponse.BodyHandlers.ofString();
        System.out.println(HttpClient.newHttpClient().send(request, text).body());
    }
}
"""

# Prints all that a command can find of the processes around it, and of Hedgerow's files.
SNOOP = """
import glob, os, re
def show(read):
    try: print(read())
    except (OSError, OverflowError, ValueError): pass
for process in glob.glob("/proc/[0-9]*"):
    for name in "environ", "cmdline": show(lambda: open(f"{process}/{name}", "rb").read())
    def memory():
        with open(f"{process}/mem", "rb", 0) as file:
            spans = re.findall(r"(?m)^(\\w+)-(\\w+) rw", open(f"{process}/maps").read())
            spans = [(int(start, 16), int(end, 16)) for start, end in spans]
            return [os.pread(file.fileno(), min(b - a, 1 << 22), a) for a, b in spans]
    if process != f"/proc/{os.getpid()}": show(lambda: re.findall(r"made-up-\\w+", str(memory())))
for folder, _, names in os.walk(os.environ["HOME"]):
    for name in names: show(lambda: open(f"{folder}/{name}", "rb").read())
"""


class Private(http.server.SimpleHTTPRequestHandler):
    """Serves files, and git's protocol, to whoever has the value."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, code, body, **headers):
        self.send_response(code)
        for name, value in {**headers, "Content_Length": len(body)}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(pieces)

    def git(self, body):
        path, _, query = self.path.partition("?")
        variables = {
            **os.environ,
            "GIT_PROJECT_ROOT": str(SITE),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "dev",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        output = subprocess.check_output(["git", "http-backend"], input=body, env=variables)
        head, _, content = output.partition(b"\r\n\r\n")
        self.reply(200, content, **dict(line.split(": ") for line in head.decode().splitlines()))

    def do_GET(self):
        body, login = self.body(), self.headers["Authorization"] or ""
        if login.startswith("Basic "):
            login = base64.b64decode(login[6:]).decode()
        if not login.endswith(VALUE):
            self.reply(401, b"", WWW_Authenticate='Basic realm="private"')
        elif self.path == "/echo":
            self.reply(200, gzip.compress(f"served {login}".encode()), Content_Encoding="gzip")
        elif ".git/" in self.path:
            self.git(body)
        else:
            super().do_GET()

    do_POST = do_GET


@functools.cache
def serve_privately():
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    sh(f"""openssl req -x509 {key} -keyout authority.key -out {AUTHORITY} -subj /CN=authority
        openssl req -x509 {key} -keyout private.key -out private.pem -subj /CN=private \
            -CA {AUTHORITY} -CAkey authority.key -addext basicConstraints=CA:FALSE \
            -addext subjectAltName=DNS:{HOST}""")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(TOP / "private.pem", TOP / "private.key")
    handler = functools.partial(Private, directory=SITE)
    server = http.server.ThreadingHTTPServer((ADDRESS, 8443), handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


class Secrets(Case):
    def move_house(self):
        super().move_house()
        serve_privately()
        for name in TRUST:
            del self.variables[name]
        self.variables.update(SSL_CERT_FILE=str(AUTHORITY), TOKEN=VALUE)

    def check(self, script, *options, **variables):
        self.variables.update(variables)
        done = self.confined(script, *(options or SECRET))
        self.assert_served(done)
        self.assertNotIn(VALUE, done.stdout)

    def test_curl_is_let_in_only_with_the_secret(self):
        fetch = f'curl -fsS --compressed -u "me:$TOKEN" {URL}/echo'
        for backend in BACKENDS:
            self.check(fetch, *SECRET, "--backend", backend)
        self.assertIn("401", self.confined(fetch, "--allow-host", HOST).stdout)

    def test_other_hosts_keep_their_own_certificates(self):
        fetch = f"curl -fsSv https://{test_clients.HOST}/f 2>&1 | grep -E 'issuer|served'"
        self.variables["CURL_CA_BUNDLE"] = str(test_clients.CERTIFICATE)
        done = self.confined(fetch, *SECRET, "--allow-host", test_clients.HOST)
        self.assert_served(done)
        self.assertIn(f"issuer: CN={test_clients.HOST}", done.stdout)

    def test_the_value_is_in_nothing_that_a_command_can_read(self):
        write(TOP / "snoop.py", SNOOP)
        write(self.home / "plain", VALUE)
        settings = f'[secrets.FILED]\nfrom.file = "~/plain"\nhosts = ["{HOST}:8443"]\n'
        snoop = f'curl -fsS -u "me:$FILED" {URL}/f; python3 {TOP}/snoop.py'
        control = self.confined(f"python3 {TOP}/snoop.py", "--env", "TOKEN").stdout
        self.assertIn(f"TOKEN={VALUE}", control)
        self.assertIn(f"b'{VALUE}'", control)
        write(self.home / ".config/hedgerow/config.toml", settings)
        for options in ["namespaces"], ["namespaces", "--unsupervised"], ["landlock"]:
            self.check(snoop, *SECRET, "--backend", *options, COPY=f"a {VALUE}")
        exposing = [["run", "--", "echo", VALUE], ["run", "--env", f"A={VALUE}", "true"]]
        for arguments in ["plan"], ["plan", "--json"], *exposing:
            line = [HEDGEROW, arguments[0], *SECRET, *arguments[1:]]
            done = subprocess.run(
                line, cwd=self.workspace, env=self.variables, capture_output=True, check=False
            )
            self.assertIn(b"secret", done.stdout + done.stderr)
            self.assertNotIn(VALUE.encode(), done.stdout + done.stderr)
        self.assertEqual(sh(f"grep -rl {VALUE} .", self.home), "./plain")
        self.assertEqual(list(self.home.rglob("hedgerow-trust-*")), [])

    def test_a_program_gives_the_value(self):
        settings = f'[secrets.PRINTED]\nhosts = ["{HOST}:8443"]\nfrom.command = '
        fetch = f'curl -fsS -u "me:$PRINTED" {URL}/f'
        write(self.home / ".config/hedgerow/config.toml", settings + '["printenv", "TOKEN"]')
        self.check(fetch, "--backend", "auto")
        write(self.home / ".config/hedgerow/config.toml", settings + '["false"]')
        self.assertIn("the secret PRINTED has no value", self.confined(fetch).stdout)

    def test_git_push(self):
        sh(f"git init -q --bare {SITE}/pushed.git")
        # Large enough that git sends it in chunks.
        self.check(f"""git init -q new; cd new; echo served >f; head -c 3M /dev/urandom >large
            git add .; git -c user.name=dev -c user.email=dev@example.com commit -qm f
            remote=https://me:$TOKEN@{HOST}:8443/pushed.git
            git push -q $remote HEAD:refs/heads/new; git clone -q -b new $remote back; cat back/f""")
        self.assertEqual(sh(f"git -C {SITE}/pushed.git show new:f"), "served")

    def test_npm_with_the_logins_in_npmrc(self):
        test_clients.npm_registry(URL)
        del self.variables["TOKEN"]
        write(self.home / ".config/hedgerow/config.toml", 'secrets.npm.from = "npmrc"')
        pair = base64.b64encode(f"me:{VALUE}".encode()).decode()
        install = "npm install --no-audit --no-update-notifier --fetch-retries 0 --prefer-online"
        for backend, login in zip(BACKENDS, [f"_authToken={VALUE}", f"_auth={pair}"], strict=True):
            write(self.home / ".npmrc", f"registry={URL}\n//{HOST}:8443/:{login}\n")
            script = f"""rm -rf node_modules; {install} --cache $(mktemp -d) tiny
                cat node_modules/tiny/package.json ~/.npmrc"""
            self.check(script, "--backend", backend)

    def test_pip_and_uv(self):
        test_clients.python_index()
        index = f"-i https://me:$TOKEN@{HOST}:8443/simple"
        pip = "python3 -m pip install -q --retries 0 --disable-pip-version-check"
        self.check(f"{pip} {index} --target a tiny; cat a/tiny.py")
        self.check(f"uv pip install -q {index} --target b tiny; cat b/tiny.py")

    def test_cargo(self):
        test_clients.cargo_registry(URL)
        settings = {"dl": URL + "/{crate}.crate", "auth-required": True}
        write(SITE / "index/config.json", json.dumps(settings))
        self.check(
            """CARGO_REGISTRIES_OWN_TOKEN=$TOKEN cargo install -q --debug --registry own --root out tiny
            out/bin/tiny""",
            CARGO_REGISTRIES_OWN_INDEX=f"sparse+{URL}/index/",
            CARGO_REGISTRIES_OWN_CREDENTIAL_PROVIDER="cargo:token",
        )

    def test_go(self):
        module = test_clients.go_module()
        self.check(
            f"""GOPROXY=https://me:$TOKEN@{HOST}:8443 go mod download -modcacherw {module}@v1.0.0
            cat $(go env GOMODCACHE)/{module}@*/f""",
            GOSUMDB="off",
        )

    def test_gh(self):
        write(SITE / "api/v3/user", '{"login": "served"}')
        self.check(f"GH_ENTERPRISE_TOKEN=$TOKEN GH_HOST={HOST}:8443 gh api user")

    def test_node_and_python(self):
        fetch = f"fetch('{URL}/echo', {{headers: {{authorization: process.env.TOKEN}}}})"
        self.check(f'node -e "{fetch}.then(r => r.text()).then(console.log)"')
        self.check(f"""python3 -c "import os, ssl, urllib.request as u
strict = ssl.create_default_context(); strict.verify_flags |= ssl.VERIFY_X509_STRICT
request = u.Request('{URL}/f', headers={{'Authorization': os.environ['TOKEN']}})
print(u.urlopen(request, context=strict).read())" """)

    def test_java(self):
        write(TOP / "Private.java", FETCH_JAVA)
        sh("javac Private.java")
        java = f"java -cp {TOP}"
        self.check(
            f"{java} -Djavax.net.ssl.trustStorePassword=changeit Private {URL}/f | grep served",
            XDG_CACHE_HOME=str(self.home / "it's a cache"),
        )
        self.check(f"{java} Private {URL}/f")
