"""What the tests share: a fresh home for each, and a web server. Start them with `run`."""

import functools
import http.server
import json
import os
import ssl
import subprocess
import sys
import tempfile
import threading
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

    def assert_served(self, done):
        self.assertEqual(done.returncode, 0, done.stdout)
        self.assertIn("served", done.stdout)
