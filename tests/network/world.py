"""What the tests share: a fresh home for each, and a web server. Start them with `run`."""

import functools
import http.server
import json
import os
import shlex
import ssl
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from pathlib import Path

TOP = Path(os.environ["TOP"])
HEDGEROW = os.environ["SUBJECT"]
SITE = TOP / "site"
CERTIFICATE = TOP / "certificate.pem"
HOST = "files.example.com"
BACKENDS = ["namespaces", "landlock"]
TRUST = ["SSL_CERT_FILE", "GIT_SSL_CAINFO", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"]

# The local address of each request that the web server has had.
reached_at = []


def sh(script, folder=TOP):
    return subprocess.run(
        ["sh", "-ec", script], cwd=folder, check=True, capture_output=True, text=True
    ).stdout.strip()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


class Files(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        reached_at.append(self.connection.getsockname()[0])


@functools.cache
def serve():
    write(SITE / "f", "served")
    sh(f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem \
        -out {CERTIFICATE} -subj /CN={HOST} -addext subjectAltName=DNS:{HOST} \
        -addext basicConstraints=CA:FALSE""")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(CERTIFICATE, TOP / "key.pem")
    for port in 80, 443:
        server = http.server.ThreadingHTTPServer(
            ("", port), functools.partial(Files, directory=SITE)
        )
        if port == 443:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()


@functools.cache
def java_trust():
    """The options that make Java trust the web server."""
    sh(f"keytool -importcert -noprompt -file {CERTIFICATE} -keystore trust -storepass unused")
    return f"-Djavax.net.ssl.trustStore={TOP}/trust -Djavax.net.ssl.trustStorePassword=unused"


@functools.cache
def search_path():
    """Past the version managers, which look in the real home folder."""
    rust = sh("rustc --print sysroot")
    return f"{rust}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"


class Case(unittest.TestCase):
    def setUp(self):
        serve()
        self.move_house()

    def move_house(self):
        self.home = Path(tempfile.mkdtemp(dir=TOP))
        self.workspace = self.home / "work"
        self.workspace.mkdir()
        self.variables = {"HOME": str(self.home), "PATH": search_path(), "TERM": "xterm"}
        self.variables.update(dict.fromkeys(TRUST, str(CERTIFICATE)))

    def confined(self, script, *options):
        """The finished process, with the connections that its report denies as `denials`."""
        report = self.home / "report.json"
        done = subprocess.run(
            [HEDGEROW, "run", "--report", report, *options, "--", "sh", "-ec", script],
            cwd=self.workspace,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            text=True,
            timeout=120,
            check=False,
        )
        self.assertNotEqual(done.returncode, 125, done.stdout)
        denials = json.loads(report.read_text())["denials"]
        done.denials = {each["target"]: each for each in denials if each["action"] == "connect"}
        return done

    def check_client(self, script, port=443, options=(), *, host=HOST, steered=False, **variables):
        """`script` is refused with a remedy that works. A `steered` client also works without a
        supervisor, through settings of its own."""
        target = f"{host}:{port}"
        for backend in BACKENDS:
            with self.subTest(backend):
                self.move_house()
                self.variables.update(variables)
                refused = self.confined(script, "--backend", backend, *options)
                self.assertNotEqual(refused.returncode, 0, refused.stdout)
                remedy = refused.denials[target]["remedy"]
                self.assertEqual(shlex.split(remedy), ["--allow-host", target])
                self.assertIn(remedy, refused.stdout)
                allowing = [*options, *shlex.split(remedy)]
                self.assert_served(self.confined(script, "--backend", backend, *allowing))
        if steered:
            self.move_house()
            self.variables.update(variables)
            allowing = [*options, "--allow-host", target]
            self.assert_served(self.confined(script, "--unsupervised", *allowing))

    def start_server(self, command, is_ready):
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.addCleanup(server.wait)
        self.addCleanup(server.terminate)
        while not is_ready():
            self.assertIsNone(server.poll(), command)
            time.sleep(0.02)

    def assert_served(self, done):
        self.assertEqual(done.returncode, 0, done.stdout)
        self.assertIn("served", done.stdout)
