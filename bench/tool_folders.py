#!/usr/bin/env python3
"""Measures what the user's tools' folders add to the time that `true` takes.

It needs bubblewrap 0.10 or later, which can mount overlays.
"""

import argparse
import hashlib
import os
import subprocess
from pathlib import Path

from timing import Subject, bubblewrap, medians, repository, scratch_home, show

BACKENDS = ["namespaces", "landlock"]
TYPICAL = [".cache/pip", ".npm/_cacache", ".cargo/registry"]
LISTED = [
    *TYPICAL,
    *(f".cache/{name}" for name in "yarn deno uv pypoetry pre-commit go-build ccache".split()),
    *(f".local/share/{name}" for name in "pnpm/store uv/tools fnm mise".split()),
    *".cache/ms-playwright .cache/node/corepack .local/state/mise .yarn/berry".split(),
    *".bun/install/cache go/pkg go/bin .gradle .m2 .nuget .dotnet .bundle .gem .pyenv".split(),
]


class Homes:
    """Homes that differ only in their tools' folders."""

    def __init__(self, top: Path, hedgerow: str) -> None:
        self.top, self.hedgerow = top, hedgerow

    def make(self, name: str, folders: list[str]) -> Path:
        home = self.top / name
        for folder in [".ssh", ".aws", ".gnupg", *folders]:
            (home / folder).mkdir(parents=True)
        (home / ".netrc").touch()
        (repository(home / "workspace") / "package.json").write_text("{}")
        return home

    def subject(self, home: Path, backend: str) -> Subject:
        command = [self.hedgerow, "run", "--backend", backend, "--", "true"]
        name = f"{home.name}, {backend}"
        return Subject(name, command, home / "workspace", lambda: enter(home))


def enter(home: Path) -> None:
    os.environ["HOME"] = str(home)


def fill_npm_cache(home: Path, packages: int) -> None:
    for number in range(packages):
        name = hashlib.sha512(str(number).encode()).hexdigest()
        for part in "content-v2/sha512", "index-v5":
            file = home / ".npm/_cacache" / part / name[:2] / name[2:4] / name[4:]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
    subprocess.run(["sync"], check=True)


def stored(home: Path) -> int:
    """KiB in Hedgerow's folder."""
    return int(subprocess.check_output(["du", "-sk", home / ".cache/hedgerow"]).split()[0])


def by_cache_size(homes: Homes, packages: int, rounds: int) -> None:
    empty, large = homes.make("empty cache", TYPICAL), homes.make("large cache", TYPICAL)
    fill_npm_cache(large, packages)
    for backend in BACKENDS:
        subjects = [homes.subject(home, backend) for home in (empty, large)]
        show(f"An npm cache of {packages} packages", medians(subjects, rounds), subjects[0].name)
    print(f"  Hedgerow has stored {stored(large)} KiB")


def with_the_same_mounts(hedgerow: str, home: Path) -> Subject:
    enter(home)
    command = bubblewrap([home / "workspace"])
    plan = subprocess.check_output([hedgerow, "plan"], cwd=home / "workspace", text=True)
    shadowed = [line.split()[-2] for line in plan.splitlines() if line.endswith(" copy-on-write")]
    if not shadowed:
        raise SystemExit("Hedgerow shadows no folder here")
    for number, shown in enumerate(shadowed):
        folder = os.path.expanduser(shown)
        changes, work = (home / "overlays" / f"{kind}-{number}" for kind in ("changes", "work"))
        changes.mkdir(parents=True)
        work.mkdir()
        command += ["--overlay-src", folder, "--overlay", str(changes), str(work), folder]
    return Subject("bubblewrap, the same mounts", [*command, "true"], home / "workspace")


def by_folders(homes: Homes, rounds: int) -> None:
    none, typical = homes.make("none", []), homes.make("typical", TYPICAL)
    every = homes.make("all", LISTED)
    peer = with_the_same_mounts(homes.hedgerow, every)
    subjects = [homes.subject(home, each) for each in BACKENDS for home in (none, typical, every)]
    show("Tools' folders in the home", medians([*subjects, peer], rounds), peer.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hedgerow", type=Path)
    parser.add_argument("--packages", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=60)
    options = parser.parse_args()
    hedgerow = str(options.hedgerow.resolve())
    with scratch_home() as top:
        homes = Homes(top, hedgerow)
        by_cache_size(homes, options.packages, options.rounds)
        by_folders(homes, options.rounds)


if __name__ == "__main__":
    main()
