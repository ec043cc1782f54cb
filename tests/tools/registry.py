"""Serves a few tiny packages to every tool that is tested."""

import base64
import gzip
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal

Files = Mapping[str, str | bytes]

PORT = 7001
URL = f"http://127.0.0.1:{PORT}"
# Where a tool installs versions of one program, each package stands for a version.
VERSIONS = {"old": "20.0.0", "new": "21.0.0", "later": "22.0.0"}


def encoded(content: str | bytes) -> bytes:
    return content if isinstance(content, bytes) else content.encode()


def tarball(files: Files, mode: Literal["w", "w:gz", "w:xz"] = "w:gz") -> bytes:
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            archive.addfile(member, io.BytesIO(encoded(content)))
    return data.getvalue()


def zipped(files: Files) -> bytes:
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def cargo(name: str) -> Files:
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


def npm(name: str) -> Files:
    manifest = {"name": name, "version": "1.0.0"}
    files = {"package.json": json.dumps(manifest), "index.js": "", "bin/pnpm.js": ""}
    package = tarball({f"package/{path}": text for path, text in files.items()})
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(package).digest()).decode()
    path = f"/npm/{name}/-/{name}-1.0.0.tgz"
    versions: dict[str, Any] = {
        "1.0.0": {**manifest, "dist": {"tarball": URL + path, "integrity": integrity}}
    }
    versions["1.0.0"]["dist"]["shasum"] = hashlib.sha1(package).hexdigest()
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    listing["time"] = {"1.0.0": "2020-01-01T00:00:00Z"}
    return {
        f"/npm/{name}": json.dumps(listing),
        f"/npm/{name}/1.0.0": json.dumps(versions["1.0.0"]),
        path: package,
    }


def python(name: str) -> Files:
    info, path = f"{name}-1.0.dist-info", f"/files/{name}-1.0-py3-none-any.whl"
    files = {
        f"{name}.py": "def main(): pass",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    return {f"/simple/{name}/": f'<a href="{path}">{path[7:]}</a>', path: zipped(files)}


def go(name: str) -> Files:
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


def maven(name: str) -> Files:
    path = f"/maven/demo/{name}/1/{name}-1"
    pom = f"""<project><modelVersion>4.0.0</modelVersion><groupId>demo</groupId>
        <artifactId>{name}</artifactId><version>1</version></project>"""
    files = {f"{path}.pom": pom.encode(), f"{path}.jar": zipped({f"{name}.txt": name})}
    sums = {f"{path}.sha1": hashlib.sha1(data).hexdigest() for path, data in files.items()}
    return {**files, **sums}


def nuget(name: str) -> Files:
    manifest = f"""<package><metadata><id>{name}</id><version>1.0.0</version>
        <authors>a</authors><description>a</description></metadata></package>"""
    resources = [{"@id": f"{URL}/nuget/", "@type": "PackageBaseAddress/3.0.0"}]
    files = {f"{name}.nuspec": manifest, f"build/{name}.props": "<Project/>"}
    return {
        "/nuget/index.json": json.dumps({"version": "3.0.0", "resources": resources}),
        f"/nuget/{name}/index.json": json.dumps({"versions": ["1.0.0"]}),
        f"/nuget/{name}/1.0.0/{name}.1.0.0.nupkg": zipped(files),
    }


def gem(name: str) -> Files:
    manifest = f"""--- !ruby/object:Gem::Specification
name: {name}
version: !ruby/object:Gem::Version {{version: 1.0.0}}
platform: ruby
authors: [a]
summary: a
dependencies: []
files: [lib/{name}.rb]
require_paths: [lib]
specification_version: 4
"""
    parts = {"metadata.gz": gzip.compress(manifest.encode())}
    parts["data.tar.gz"] = tarball({f"lib/{name}.rb": ""})
    return {
        "/gems/versions": "---\n" + "".join(f"{each} 1.0.0 0\n" for each in VERSIONS),
        f"/gems/info/{name}": "---\n1.0.0 |\n",
        f"/gems/gems/{name}-1.0.0.gem": tarball(parts, "w"),
    }


def node(name: str) -> Files:
    """A release of Node that only says its name."""
    version = f"v{VERSIONS.get(name)}"
    files = {f"node-{version}/bin/node": f"#!/bin/sh\necho {name}\n"}
    releases = [{"version": f"v{each}", "lts": False} for each in VERSIONS.values()]
    releases = [release | {"date": "2020-01-01", "files": []} for release in releases]
    return {
        "/node/index.json": json.dumps(releases),
        f"/node/{name}.tar.gz": tarball(files),
        **{
            f"/node/{version}/node-{version}-linux-{processor}.tar.xz": tarball(files, "w:xz")
            for processor in ["x64", "arm64"]
        },
    }


PAGES = {
    path: encoded(page)
    for name in [*VERSIONS, "pnpm"]
    for ecosystem in [cargo, npm, python, go, maven, nuget, gem, node]
    for path, page in ecosystem(name).items()
}
# Playwright's addresses hold its release's build numbers.
BROWSER = zipped(dict.fromkeys(["ffmpeg-linux", "firefox/firefox", "pw_run.sh"], ""))


def page(path: str) -> bytes | None:
    return BROWSER if path.startswith("/playwright/") else PAGES.get(path)


class Registry(BaseHTTPRequestHandler):
    def do_HEAD(self) -> None:
        self.send_response(200 if page(self.path) else 404)
        is_listing = self.path.startswith("/simple")
        self.send_header("Content-Type", "text/html" if is_listing else "application/json")
        self.send_header("Content-Length", str(len(page(self.path) or b"")))
        self.send_header("ETag", f'"{hashlib.md5(page(self.path) or b"").hexdigest()}"')
        self.send_header("Cache-Control", "max-age=3600")
        self.end_headers()

    def do_GET(self) -> None:
        self.do_HEAD()
        self.wfile.write(page(self.path) or b"")

    def log_message(self, *_: object) -> None:
        pass


def serve() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Registry)
    threading.Thread(target=server.serve_forever, daemon=True).start()
