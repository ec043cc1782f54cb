"""Each tool's project, worked on in turn by the user and by confined commands. Start it with `run`."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import registry
from projects import PROJECTS, Project

HEDGEROW = os.environ["SUBJECT"]
BACKENDS = ["namespaces", "landlock"]
ABOVE_HEDGEROWS_OWN = [".cache", ".local", ".local/state"]


def setUpModule() -> None:
    registry.serve()


def search_path() -> str:
    """Past the version managers, which look in the real home folder."""
    rust = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    return f"{rust}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"


class User:
    def __init__(self, backend: str, variables: dict[str, str]) -> None:
        self.backend = backend
        self.home = Path(os.environ["TOP"], "home")
        if self.home.exists():
            self.home.rename(tempfile.mkdtemp(dir=self.home.parent))
        self.workspace = self.home / "work"
        self.workspace.mkdir(parents=True)
        self.variables = {"HOME": str(self.home), "PATH": search_path(), "LANG": "C.UTF-8"}
        for name, value in variables.items():
            self.variables[name] = value.replace("~", str(self.home))

    def files(self) -> dict[Path, object]:
        """Everything in the home folder that is neither the workspace's nor Hedgerow's."""
        found: dict[Path, object] = {}
        for folder, folders, names in os.walk(self.home):
            folders[:] = [name for name in folders if name not in ("work", "hedgerow")]
            for path in (Path(folder, name) for name in names + folders):
                facts = path.lstat()
                if path.is_symlink():
                    found[path] = os.readlink(path)
                elif path.is_file():
                    content = hashlib.sha256(path.read_bytes()).digest()
                    found[path] = (facts.st_mode, facts.st_mtime_ns, content)
                elif str(path.relative_to(self.home)) not in ABOVE_HEDGEROWS_OWN:
                    found[path] = facts.st_mode
        return found

    def bare(self, script: str, *prefix: str | Path) -> None:
        done = subprocess.run(
            [*prefix, "bash", "-exc", script],
            cwd=self.workspace,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
            check=False,
        )
        assert done.returncode == 0, f"{prefix[1:] or 'bare'}\n{done.stdout[-3000:]}"

    def confined(self, script: str, *, online: bool) -> None:
        before, report = self.files(), self.home.with_suffix(".json")
        network = ["--host-port", str(registry.PORT)] if online else ["--env", "OFFLINE=1"]
        self.bare(script, HEDGEROW, "run", "--backend", self.backend, "--report", report, *network)
        changed = before.items() ^ self.files().items()
        assert not changed, f"the user's files have changed: {sorted(dict(changed))}"
        denials = json.loads(report.read_text())["denials"]
        refused = [it for it in denials if it["action"] == "write" and it["weight"] != "probe"]
        assert not refused, f"{script}\n{refused}"


def alternate(project: Project, backend: str) -> User:
    user = User(backend, project.variables)
    packages = []

    def adding(package: str) -> str:
        packages.append(package)
        user.variables.update(P=package, ALL=" ".join(packages))
        return project.add

    again = f"{project.restore}\n{project.test}"
    needs_registry = backend in project.downloads_again
    can_add = backend not in project.cannot_add

    user.bare(project.start)
    untouched = user.files()
    user.bare(f"{adding('old')}\n{again}")
    assert user.files() != untouched, "the tool keeps nothing in the home folder"
    if backend == "namespaces":
        user.confined(project.is_fresh, online=True)
    user.confined(again, online=needs_registry)
    user.bare(project.is_fresh)

    if can_add:
        user.confined(f"{adding('new')}\n{project.test}", online=True)
        user.confined(again, online=False)
    # The user goes on from there, and a command then has that download too.
    user.bare(f"{adding('later')}\n{again}")
    user.confined(again, online=needs_registry)
    return user


class Projects(unittest.TestCase):
    def test_what_the_user_clears_is_downloaded_again(self) -> None:
        for backend in BACKENDS:
            for tool, cache in [("npm", ".npm/_cacache"), ("uv", ".cache/uv")]:
                with self.subTest(f"{tool} on {backend}"):
                    project = PROJECTS[tool]
                    user = alternate(project, backend)
                    user.bare(f"rm -rf ~/{cache}")
                    user.confined(f"{project.restore}\n{project.test}", online=True)

    def test_logins_that_are_only_looked_for(self) -> None:
        for backend in BACKENDS:
            with self.subTest(backend):
                user = User(backend, {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "0"})
                user.bare("""mkdir -p ~/.config/gh; echo 'version: "1"' >~/.config/gh/config.yml
                    echo 'example.com: {oauth_token: made-up}' >~/.config/gh/hosts.yml
                    gh auth token -h example.com""")
                user.confined("gh --version; ! gh auth token -h example.com", online=False)

    def test_chromium(self) -> None:
        for backend in BACKENDS:
            with self.subTest(backend):
                user = User(backend, {})
                script = """chromium --headless --no-sandbox --disable-gpu --no-first-run \
                    --disable-background-networking --disable-component-update \
                    --user-data-dir="$(mktemp -d)" --dump-dom data:text/html,shown | grep shown"""
                user.bare(script)
                user.confined(script, online=False)


def add_test(tool: str, backend: str) -> None:
    def test(case: Projects) -> None:
        if tool == "pyenv" and not shutil.which(tool):
            case.skipTest("pyenv is not installed, and Debian 12 has no package of it")
        alternate(PROJECTS[tool], backend)

    setattr(Projects, f"test_{tool}_on_{backend}", test)


for tool in PROJECTS:
    for backend in BACKENDS:
        add_test(tool, backend)
