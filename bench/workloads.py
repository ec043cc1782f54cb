"""The work that work.py measures, and the files that each kind needs.

Every command runs in a repository of its own, reads `in` and creates the folder `out`.
"""

import json
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

WHEELS = ["django==5.1.4", "numpy==2.2.1", "pandas==2.2.3", "pytest==8.3.4"]
NODE_PACKAGES = {"core-js": "3.39.0", "eslint": "9.17.0", "lodash": "4.17.21", "rxjs": "7.8.1"}
NPM_OPTIONS = "--silent --ignore-scripts --no-audit --no-fund --no-update-notifier"

HEADERS = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
FUNCTION = (
    "int f{0}(int *a) {{ int s = 0; for (int i = 0; i < {0}; i++) s += a[i] * i; return s; }}\n"
)
MAKEFILE = """\
out/all.a: $(patsubst in/%.c,out/%.o,$(wildcard in/*.c))
\tar rc $@ $^
out/%.o: in/%.c
\tcc -O2 -c $< -o $@
"""


@dataclass
class Workload:
    title: str
    command: str
    # Fills `in`, given that folder and the downloads.
    furnish: Callable[[Path, Path], object]
    # Quick work gets more, as it is noisier and can afford them.
    rounds: int


def run(*words: str | Path, folder: Path | None = None) -> None:
    subprocess.run(words, cwd=folder, check=True)


def download(downloads: Path) -> None:
    """Fetches the packages, the first time. Nothing else uses the network."""
    if (downloads / "complete").exists():
        return
    node = downloads / "node"
    node.mkdir(parents=True, exist_ok=True)
    (node / "package.json").write_text(json.dumps({"dependencies": NODE_PACKAGES}))
    # Without addresses in the lock file, `npm ci` would ask the registry for them.
    options = ["--cache=cache", "--omit-lockfile-registry-resolved=false"]
    run("npm", "install", *options, *NPM_OPTIONS.split(), folder=node)
    run(sys.executable, "-m", "pip", "download", "-q", "--dest", downloads / "wheels", *WHEELS)
    (downloads / "complete").touch()


def empty_files(folder: Path, _: Path) -> None:
    with tarfile.open(folder / "empty.tar", "w") as archive:
        for number in range(10_000):
            archive.addfile(tarfile.TarInfo(f"{number // 100}/{number}"))


def node_modules(folder: Path, downloads: Path) -> None:
    shutil.copytree(downloads / "node/node_modules", folder, symlinks=True, dirs_exist_ok=True)


def packed_commit(folder: Path, downloads: Path) -> None:
    node_modules(folder / "out", downloads)
    git = ["git", "--git-dir=../.git", "--work-tree=."]
    author = ["-c", "user.name=Dev", "-c", "user.email=dev@example.com"]
    run(*git, "add", "--force", "out", folder=folder)
    run(*git, *author, "-c", "gc.auto=0", "commit", "-qm", "Add packages", folder=folder)
    run(*git, "repack", "-adq", folder=folder)


def wheels(folder: Path, downloads: Path) -> None:
    shutil.copytree(downloads / "wheels", folder, dirs_exist_ok=True)


def npm_cache(folder: Path, downloads: Path) -> None:
    skipped = shutil.ignore_patterns("node_modules")
    shutil.copytree(downloads / "node", folder, ignore=skipped, dirs_exist_ok=True)


def c_sources(folder: Path, _: Path) -> None:
    (folder / "Makefile").write_text(MAKEFILE)
    functions = "".join(FUNCTION.format(size) for size in range(1, 30))
    for number in range(12):
        (folder / f"{number}.c").write_text(HEADERS + functions)


PYTHON = Path(sys.executable).resolve()
UV_INSTALL = (
    f"uv pip install -q --offline --no-index --find-links in --python '{PYTHON}' "
    f"--cache-dir out/cache --target out/packages {' '.join(WHEELS)}"
)
WORKLOADS = {
    "unpack": Workload(
        "Unpacking 10,000 empty files", "mkdir out && tar xf in/empty.tar -C out", empty_files, 21
    ),
    "checkout": Workload(
        "`git checkout`",
        "mkdir out && GIT_INDEX_FILE=$PWD/out/index git checkout -q HEAD -- out",
        packed_commit,
        61,
    ),
    "uv": Workload("`uv pip install`", UV_INSTALL, wheels, 15),
    "uv-copies": Workload("The same, copying", f"{UV_INSTALL} --link-mode copy", wheels, 5),
    "npm": Workload(
        "`npm ci`",
        "mkdir out && cp in/*.json out && cd out && "
        f"npm ci --offline --cache=../in/cache {NPM_OPTIONS}",
        npm_cache,
        5,
    ),
    "compile": Workload("Compiling", "mkdir out && make -sf in/Makefile", c_sources, 21),
    "read": Workload("Reading a large tree", "grep -rc Hedgerow in; [ $? = 1 ]", node_modules, 15),
    "script": Workload(
        "A shell script",
        "mkdir out && for n in $(seq 300); do echo $(basename $n) >out/$n; done",
        lambda *_: None,
        7,
    ),
}
