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
BARE, WATCHER, BACK_ENDS = "bare", "watcher", ["namespaces", "landlock"]

Times = dict[str, list[float]]


def prefixes(hedgerow: Path, watcher: Path, workspace: Path) -> dict[str, list[str]]:
    """What goes before a command to run it under each subject."""
    run = [str(hedgerow), "run", "--quiet"]
    return {
        BARE: [],
        "bubblewrap": bubblewrap([workspace]),
        WATCHER: [str(watcher)],
        **{name: [*run, f"--backend={name}", "--"] for name in BACK_ENDS},
        "unsupervised": [*run, "--backend=namespaces", "--unsupervised", "--"],
    }


def measure(work: Workload, workspace: Path, under: dict[str, list[str]], rounds: int) -> Times:
    def clear() -> None:
        # Moved rather than removed: ext4 is slow to reuse inodes that were just freed.
        if (workspace / "out").exists():
            (workspace / "out").rename(workspace.with_name(os.urandom(8).hex()))
        os.sync()

    subjects = [
        Subject(name, [*prefix, "sh", "-c", work.command], workspace, clear)
        for name, prefix in under.items()
    ]
    return samples(subjects, rounds)


def print_table(results: dict[str, Times], against: str, names: list[str]) -> None:
    headings = [f"`{name}`" if name in BACK_ENDS else name.capitalize() for name in names]
    print(f"\n| Work | {against.capitalize()} | {' | '.join(headings)} |")
    print("|---|" + "--:|" * (len(names) + 1))
    for title, times in results.items():
        ratios = [paired_ratio(times[name], times[against]) for name in names]
        cells = [f"{median:.2f} ({low:.2f}–{high:.2f})" for median, low, high in ratios]
        print(f"| {title} | {statistics.median(times[against]):,.0f} ms | {' | '.join(cells)} |")


def main() -> None:
    usual = ["bubblewrap", WATCHER, *BACK_ENDS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hedgerow", type=Path)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--under", nargs="+", choices=[*usual, "unsupervised"], default=usual)
    parser.add_argument("--rounds", type=int, help="by default 5 to 15, depending on the work")
    parser.add_argument("--downloads", type=Path, default=HERE.parent / "target/bench-downloads")
    options = parser.parse_args()
    hedgerow, downloads = options.hedgerow.resolve(), options.downloads.resolve()
    download(downloads)
    results: dict[str, Times] = {}
    with scratch_home() as home:
        watcher = home / "watcher"
        subprocess.run(["cc", "-O2", "-pthread", "-o", watcher, HERE / "watcher.c"], check=True)
        for name in options.only:
            print(f"Measuring {name}", file=sys.stderr)
            work, workspace = WORKLOADS[name], repository(home / name)
            (workspace / "in").mkdir()
            work.furnish(workspace / "in", downloads)
            known = prefixes(hedgerow, watcher, workspace)
            under = {subject: known[subject] for subject in [BARE, *options.under]}
            results[work.title] = measure(work, workspace, under, options.rounds or work.rounds)
        print_table(results, BARE, options.under)
        back_ends = [name for name in options.under if name in BACK_ENDS]
        if WATCHER in options.under and back_ends:
            print_table(results, WATCHER, back_ends)


if __name__ == "__main__":
    main()
