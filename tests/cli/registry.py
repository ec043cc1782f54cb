"""Serves a few tiny packages to cargo, npm, pip, uv and go, on port 7001."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

URL = "http://127.0.0.1:7001"


def tarball(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue()


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def cargo(name):
    manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = tarball({f"{name}-1.0.0/Cargo.toml": manifest, f"{name}-1.0.0/src/lib.rs": ""})
    entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}}
    entry["cksum"] = hashlib.sha256(crate).hexdigest()
    prefix = f"3/{name[0]}" if len(name) == 3 else f"{name[:2]}/{name[2:4]}"
    return {
        "/cargo/config.json": json.dumps({"dl": f"{URL}/cargo"}),
        f"/cargo/{prefix}/{name}": json.dumps(entry),
        f"/cargo/{name}/1.0.0/download": crate,
    }


def npm(name):
    manifest = {"name": name, "version": "1.0.0"}
    files = {"package.json": json.dumps(manifest), "bin/pnpm.js": "console.log('served')"}
    package = tarball({f"package/{path}": text for path, text in files.items()})
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(package).digest()).decode()
    path = f"/npm/{name}/-/{name}-1.0.0.tgz"
    versions = {"1.0.0": {**manifest, "dist": {"tarball": URL + path, "integrity": integrity}}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    listing["time"] = {"1.0.0": "2020-01-01T00:00:00Z"}
    return {
        f"/npm/{name}": json.dumps(listing),
        f"/npm/{name}/1.0.0": json.dumps(versions["1.0.0"]),
        path: package,
    }


def python(name):
    info, path = f"{name}-1.0.dist-info", f"/files/{name}-1.0-py3-none-any.whl"
    files = {
        f"{name}.py": "def main(): pass",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    return {f"/simple/{name}/": f'<a href="{path}">{path[7:]}</a>', path: zipped(files)}


def go(name):
    module = f"example.com/{name}"
    manifest, top = f"module {module}\n", f"{module}@v1.0.0"
    return {
        f"/go/{module}/@v/list": "v1.0.0\n",
        f"/go/{module}/@v/v1.0.0.info": '{"Version": "v1.0.0"}',
        f"/go/{module}/@v/v1.0.0.mod": manifest,
        f"/go/{module}/@v/v1.0.0.zip": zipped(
            {f"{top}/go.mod": manifest, f"{top}/a.go": f"package {name}\n"}
        ),
    }


PAGES = {
    path: page if isinstance(page, bytes) else page.encode()
    for name in ["old", "new", "later", "pnpm"]
    for ecosystem in [cargo, npm, python, go]
    for path, page in ecosystem(name).items()
}


class Registry(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200 if self.path in PAGES else 404)
        is_listing = self.path.startswith("/simple")
        self.send_header("Content-Type", "text/html" if is_listing else "application/json")
        self.send_header("Content-Length", str(len(PAGES.get(self.path, b""))))
        self.send_header("Cache-Control", "max-age=3600")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(PAGES.get(self.path, b""))

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 7001), Registry)
print("listening", flush=True)
server.serve_forever()
