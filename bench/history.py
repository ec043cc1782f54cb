#!/usr/bin/env python3
"""Measures what the history costs: at start-up, for each changed file, and for a snapshot."""

import argparse
import functools
import shutil
import subprocess
from pathlib import Path

from timing import Subject, paired_ratio, repository, samples, scratch_home

FILES_PER_FOLDER = 50


def plant(top: Path, files: int) -> None:
    for number in range(files):
        folder = top / str(number // FILES_PER_FOLDER**2) / str(number // FILES_PER_FOLDER)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(f"{number}\n" * 100)


def tell(title: str, times: list[float], against: list[float]) -> None:
    median, low, high = paired_ratio(times, against)
    print(f"{title}: {median:.2f} ({low:.2f} to {high:.2f})", flush=True)


def running(hedgerow: str, method: str, *command: str) -> list[str]:
    return [hedgerow, "run", "--history", method, "--", *command]


def journal(hedgerow: str, home: Path, files: int, rounds: int) -> None:
    workspace = repository(home / "journal")
    seed = home / "seed"
    plant(seed, files)

    def reset(is_planted: bool) -> None:
        shutil.rmtree(workspace / "tree", ignore_errors=True)
        if is_planted:
            shutil.copytree(seed, workspace / "tree")

    work = [
        ("changing nothing", "", False, rounds * 10),
        (f"making {files} files in a new folder", "cp -r ../seed tree", False, rounds),
        (f"deleting {files} files", "rm -r tree", True, rounds),
        (f"overwriting {files} files", "cp -r ../seed/. tree", True, rounds),
    ]
    for title, line, is_planted, count in work:
        command, prepare = line.split() or ["true"], functools.partial(reset, is_planted)
        subjects = [
            Subject(method, running(hedgerow, method, *command), workspace, prepare)
            for method in ("auto", "off")
        ]
        times = samples(subjects, count)
        tell(f"Journal, {title}, against --history off", times["auto"], times["off"])


def snapshot(hedgerow: str, home: Path, files: int, rounds: int) -> None:
    subjects = []
    for name, count in ("small", files // 10), ("large", files):
        workspace = repository(home / name)
        plant(workspace, count)
        subjects += [
            Subject(f"{name} {method}", running(hedgerow, method, "true"), workspace)
            for method in ("snapshot", "off")
        ]
    git = "git -c user.name=Dev -c user.email=dev@example.com -c gc.auto=0".split()
    for words in ["add", "-A"], ["commit", "-qm", "Add files"]:
        subprocess.run([*git, *words], cwd=home / "large", check=True)
    times = samples([*subjects, Subject("git", ["git", "status"], home / "large")], rounds)
    small, large = (
        [on - off for on, off in zip(times[f"{name} snapshot"], times[f"{name} off"], strict=True)]
        for name in ("small", "large")
    )
    tell(
        f"What a snapshot of {files} unchanged files adds, against git status", large, times["git"]
    )
    tell(f"The same, against a snapshot of {files // 10}", large, small)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hedgerow", type=Path)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--files", type=int, default=50_000, help="in the larger snapshot")
    arguments = parser.parse_args()
    hedgerow = str(arguments.hedgerow.resolve())
    with scratch_home() as home:
        journal(hedgerow, home, arguments.files // 10, arguments.rounds)
        snapshot(hedgerow, home, arguments.files, arguments.rounds)


if __name__ == "__main__":
    main()
