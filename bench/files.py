#!/usr/bin/env python3
"""Measures what supervision costs work on files, against the same work with no sandbox.

It needs cc, make, npm and tar. Times include Hedgerow's start-up.
"""

import argparse
import io
import json
import os
import shutil
import tarfile
from pathlib import Path

from timing import Subject, repository, samples, scratch_home, show_paired

FUNCTION = (
    "int f{0}(int *a) {{ int s = 0; for (int i = 0; i < {0}; i++) s += a[i] * i; return s; }}\n"
)
HEADERS = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n"
MAKEFILE = """\
out/all.a: $(patsubst src/%.c,out/%.o,$(wildcard src/*.c))
\tar rc $@ $^
out/%.o: src/%.c
\tcc -O2 -c $< -o $@
"""


def archive(path: Path, files: dict[str, bytes]) -> None:
    with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w") as packed:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            packed.addfile(member, io.BytesIO(content))


def furnish(workspace: Path) -> None:
    (workspace / "src").mkdir()
    (workspace / "Makefile").write_text(MAKEFILE)
    for number in range(20):
        functions = "".join(FUNCTION.format(size) for size in range(1, 60))
        (workspace / f"src/{number}.c").write_text(HEADERS + functions)
    archive(workspace / "empty.tar", {f"{n // 100}/{n}": b"" for n in range(10_000)})
    dependencies = {}
    for name in (f"package-{number}" for number in range(40)):
        files = {f"package/lib/{n // 10}/{n}.js": b"exports.n = %d;\n" % n * 200 for n in range(50)}
        files["package/package.json"] = json.dumps({"name": name, "version": "1.0.0"}).encode()
        archive(workspace / f"{name}.tgz", files)
        dependencies[name] = f"file:{name}.tgz"
    (workspace / "package.json").write_text(json.dumps({"dependencies": dependencies}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hedgerow", type=Path)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--only", default="", help="a word from the titles to measure")
    parser.add_argument("--under", default="", help="a word from the sandboxes to measure")
    options = parser.parse_args()
    run = [str(options.hedgerow.resolve()), "run", "--quiet"]
    sandboxes = {
        "namespaces": [*run, "--backend=namespaces", "--"],
        "landlock": [*run, "--backend=landlock", "--"],
        "unsupervised namespaces": [*run, "--backend=namespaces", "--unsupervised", "--"],
        "unsupervised landlock": [*run, "--backend=landlock", "--unsupervised", "--"],
    }
    # The second bare series shows what noise alone does to a ratio.
    prefixes: dict[str, list[str]] = {"bare": [], "bare again": []}
    prefixes |= {name: prefix for name, prefix in sandboxes.items() if options.under in name}
    works = {
        "Compiling 20 files": "make -s",
        "npm install of 2,000 files": "npm install --silent --offline --no-audit --no-package-lock",
        "Unpacking 10,000 empty files into an existing folder": "tar xf empty.tar -C out",
        "Unpacking 10,000 empty files into a new folder": "mkdir new && tar xf empty.tar -C new",
        "Piping out 2 GB": "head -c 2G /dev/zero",
    }
    with scratch_home() as home:
        workspace = repository(home / "workspace")
        furnish(workspace)
        (home / "old").mkdir()

        def clear() -> None:
            # Moved rather than removed: ext4 is slow to reuse inodes that were just freed.
            for name in "out", "new", "node_modules":
                if (workspace / name).exists():
                    shutil.move(workspace / name, home / "old" / os.urandom(8).hex())
            (workspace / "out").mkdir()
            os.sync()

        for title, work in works.items():
            if options.only not in title:
                continue
            line = ["sh", "-c", '"$@" | cat' if title.startswith("Piping") else '"$@"', "-"]
            subjects = [
                Subject(name, [*line, *prefix, "sh", "-c", work], workspace, clear)
                for name, prefix in prefixes.items()
            ]
            show_paired(title, samples(subjects, options.rounds), "bare")


if __name__ == "__main__":
    main()
