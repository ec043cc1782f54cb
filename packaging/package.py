#!/usr/bin/env python3
"""Packs built executables as an archive and a wheel per target, and one npm package for all.

    packaging/package.py OUT TARGET=FOLDER...

Each FOLDER holds what cargo built for TARGET. One must run here, to write the manual pages and
completions. Needs Python 3.11 and npm.
"""

import base64
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from dataclasses import dataclass
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent
WORKSPACE = tomllib.loads((TOP / "Cargo.toml").read_text())["workspace"]["package"]
VERSION = WORKSPACE["version"]
SUMMARY = tomllib.loads((TOP / "crates/cli/Cargo.toml").read_text())["package"]["description"]
LICENSES = [TOP / "LICENSE-APACHE", TOP / "LICENSE-MIT"]
COMPLETIONS = {
    "bash": "hedgerow.bash",
    "fish": "hedgerow.fish",
    "powershell": "hedgerow.ps1",
    "zsh": "_hedgerow",
}

# Each target's name to Node, and to pip.
PLATFORMS = {
    "aarch64-apple-darwin": ("darwin-arm64", "macosx_11_0_arm64"),
    "aarch64-pc-windows-msvc": ("win32-arm64", "win_arm64"),
    "aarch64-unknown-linux-gnu": ("linux-arm64", "manylinux_2_{glibc}_aarch64"),
    "x86_64-apple-darwin": ("darwin-x64", "macosx_10_12_x86_64"),
    "x86_64-pc-windows-gnu": ("win32-x64", "win_amd64"),
    "x86_64-pc-windows-msvc": ("win32-x64", "win_amd64"),
    "x86_64-unknown-linux-gnu": ("linux-x64", "manylinux_2_{glibc}_x86_64"),
}


@dataclass
class Build:
    target: str
    folder: Path

    @property
    def is_windows(self) -> bool:
        return "windows" in self.target

    @property
    def executables(self) -> list[Path]:
        windows = ["hedgerow.exe", "hedgerow-setup.exe", "hedgerow-runner.exe"]
        return [self.folder / name for name in (windows if self.is_windows else ["hedgerow"])]

    @property
    def wheel_tag(self) -> str:
        # The loader insists on each symbol version that the executable names.
        minors = re.findall(rb"GLIBC_2\.(\d+)", self.executables[0].read_bytes())
        glibc = max(map(int, minors), default=None)
        return "py3-none-" + PLATFORMS[self.target][1].format(glibc=glibc)


def copy(files: list[Path], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, folder)


def write_shared_files(hedgerow: Path, folder: Path) -> None:
    copy([*LICENSES, TOP / "README.md"], folder)
    shutil.copytree(TOP / "docs", folder / "docs")
    subprocess.run([hedgerow, "man", folder / "man/man1"], check=True)
    (folder / "completions").mkdir()
    for shell, name in COMPLETIONS.items():
        script = subprocess.check_output([hedgerow, "completions", shell])
        (folder / "completions" / name).write_bytes(script)


def write_archive(build: Build, shared: Path, work: Path, out: Path) -> None:
    name = f"hedgerow-{VERSION}-{build.target}"
    shutil.copytree(shared, work / name)
    copy(build.executables, work / name)
    shutil.make_archive(str(out / name), "zip" if build.is_windows else "gztar", work, name)


def write_wheel(build: Build, out: Path) -> None:
    """As scripts, the executables go on PATH side by side, with no Python in front of them."""
    name, tag = f"hedgerow-{VERSION}", build.wheel_tag
    info = f"{name}.dist-info"
    files = {f"{name}.data/scripts/{path.name}": path.read_bytes() for path in build.executables}
    files |= {f"{info}/licenses/{path.name}": path.read_bytes() for path in LICENSES}
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    headers = [
        "Metadata-Version: 2.4",
        "Name: hedgerow",
        f"Version: {VERSION}",
        f"Summary: {SUMMARY}",
        f"License-Expression: {WORKSPACE['license']}",
        *(f"License-File: {path.name}" for path in LICENSES),
        "Description-Content-Type: text/markdown\n\n",
    ]
    files[f"{info}/METADATA"] = "\n".join(headers).encode() + (TOP / "README.md").read_bytes()

    record = ""
    for path, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
        record += f"{path},sha256={digest.decode()},{len(content)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    with zipfile.ZipFile(out / f"{name}-{tag}.whl", "w") as wheel:
        for path, content in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100755 if "/scripts/" in path else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)


def write_npm_package(builds: list[Build], work: Path, out: Path) -> None:
    package = work / "npm"
    shutil.copytree(TOP / "packaging/npm", package)
    copy([*LICENSES, TOP / "README.md"], package)
    for build in builds:
        copy(build.executables, package / "native" / PLATFORMS[build.target][0])
    manifest = json.loads((package / "package.json").read_text())
    manifest |= {"version": VERSION, "description": SUMMARY, "license": WORKSPACE["license"]}
    (package / "package.json").write_text(json.dumps(manifest, indent=2))
    subprocess.run(["npm", "pack", "--silent", "--pack-destination", out], cwd=package, check=True)


def main() -> None:
    pairs = [argument.partition("=") for argument in sys.argv[2:]]
    builds = [Build(target, Path(folder).resolve()) for target, _, folder in pairs]
    if not builds or any(build.target not in PLATFORMS for build in builds):
        sys.exit(f"{__doc__}\nThe targets are {', '.join(PLATFORMS)}.")
    for path in (path for build in builds for path in build.executables):
        if not path.is_file():
            sys.exit(f"{path} is missing: build every executable of hedgerow-cli first")
    host = subprocess.check_output(
        ["node", "-p", "process.platform + '-' + process.arch"], text=True
    )
    native = [build for build in builds if PLATFORMS[build.target][0] == host.strip()]
    if not native:
        sys.exit("no build runs on this machine: add one")

    out = Path(sys.argv[1]).resolve()
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        write_shared_files(native[0].executables[0], work / "shared")
        for build in builds:
            write_archive(build, work / "shared", work, out)
            write_wheel(build, out)
        write_npm_package(builds, work, out)
    packages = sorted(out.glob("hedgerow-*"))
    sums = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in packages)
    (out / "SHA256SUMS").write_text("".join(sums))


if __name__ == "__main__":
    main()
