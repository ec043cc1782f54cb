#!/usr/bin/env python3
"""Measures real work under Hedgerow, beside no sandbox, bubblewrap and a minimal watcher.

It needs bubblewrap, cc, git, make, npm, pip, tar and uv, and prints its tables as Markdown.
"""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

from timing import Subject, bubblewrap, paired_ratio, repository, samples, scratch_home
from workloads import WORKLOADS, Workload, download

HERE = Path(__file__).resolve().parent
DOWNLOADS = HERE.parent / "target/bench-downloads"
BARE, WATCHER, FULL_WATCHER = "bare", "watcher", "full-watcher"
BACK_ENDS = ["namespaces", "landlock"]

Times = dict[str, list[float]]


def prefixes(hedgerow: Path, watcher: Path, workspace: Path) -> dict[str, list[str]]:
    """What goes before a command to run it under each subject."""
    run = [str(hedgerow), "run", "--quiet"]
    return {
        BARE: [],
        "bubblewrap": bubblewrap([workspace]),
        WATCHER: [str(watcher)],
        FULL_WATCHER: [str(watcher), "--every-change"],
        **{name: [*run, f"--backend={name}", "--"] for name in BACK_ENDS},
        "unsupervised": [*run, "--backend=namespaces", "--unsupervised", "--"],
    }


def build_watcher(folder: Path) -> Path:
    watcher = folder / "watcher"
    subprocess.run(["cc", "-O2", "-pthread", "-o", watcher, HERE / "watcher.c"], check=True)
    return watcher


def furnished(workspace: Path, work: Workload, downloads: Path) -> Path:
    (repository(workspace) / "in").mkdir()
    work.furnish(workspace / "in", downloads)
    return workspace


def clear(workspace: Path) -> None:
    # Moved rather than removed: ext4 is slow to reuse inodes that were just freed.
    if (workspace / "out").exists():
        (workspace / "out").rename(workspace.with_name(os.urandom(8).hex()))
    os.sync()


def measure(work: Workload, workspace: Path, under: dict[str, list[str]], rounds: int) -> Times:
    subjects = [
        Subject(name, [*prefix, "sh", "-c", work.command], workspace, lambda: clear(workspace))
        for name, prefix in under.items()
    ]
    return samples(subjects, rounds)


def heading(subject: str) -> str:
    return f"`{subject}`" if subject in BACK_ENDS else subject.capitalize().replace("-", " ")


def print_table(results: dict[str, Times], against: str, names: list[str]) -> None:
    print(f"\n| Work | {' | '.join(map(heading, [against, *names]))} |")
    print("|---|" + "--:|" * (len(names) + 1))
    for title, times in results.items():
        ratios = [paired_ratio(times[name], times[against]) for name in names]
        cells = [f"{median:.2f} ({low:.2f}–{high:.2f})" for median, low, high in ratios]
        print(f"| {title} | {statistics.median(times[against]):,.0f} ms | {' | '.join(cells)} |")


def main() -> None:
    usual = ["bubblewrap", WATCHER, FULL_WATCHER, *BACK_ENDS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hedgerow", type=Path)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--under", nargs="+", choices=[*usual, "unsupervised"], default=usual)
    parser.add_argument("--rounds", type=int, help="by default 5 to 21, depending on the work")
    parser.add_argument("--downloads", type=Path, default=DOWNLOADS)
    options = parser.parse_args()
    hedgerow, downloads = options.hedgerow.resolve(), options.downloads.resolve()
    download(downloads)
    results: dict[str, Times] = {}
    with scratch_home() as home:
        watcher = build_watcher(home)
        for name in options.only:
            print(f"Measuring {name}", file=sys.stderr)
            work = WORKLOADS[name]
            workspace = furnished(home / name, work, downloads)
            known = prefixes(hedgerow, watcher, workspace)
            under = {subject: known[subject] for subject in [BARE, *options.under]}
            results[work.title] = measure(work, workspace, under, options.rounds or work.rounds)
        print_table(results, BARE, options.under)
        watching = [name for name in options.under if name in [FULL_WATCHER, *BACK_ENDS]]
        if WATCHER in options.under and watching:
            print_table(results, WATCHER, watching)


if __name__ == "__main__":
    main()
