#!/usr/bin/env python3
"""Shows who spends the processors' time on real work, under the watchers and under Hedgerow.

It needs what work.py needs, and perf, with which it samples the whole machine. So run it as root.
"""

import argparse
import collections
import statistics
import subprocess
from pathlib import Path

from timing import scratch_home
from work import (
    DOWNLOADS,
    FULL_WATCHER,
    WATCHER,
    build_watcher,
    clear,
    furnished,
    heading,
    prefixes,
)
from workloads import WORKLOADS, download

SUBJECTS = [WATCHER, FULL_WATCHER, "namespaces", "landlock"]
SPENDERS = ["The command", "The kernel, for whoever watches", "Its own code", "Start-up and undo"]
COMMAND, KERNEL, OWN_CODE, CALLER = SPENDERS
SAMPLES_PER_MS = 2
KERNEL_STARTS = 1 << 63


def spender(program: str, address: int) -> str | None:
    if program in ["watcher", "hedgerow-helper"]:
        return KERNEL if address >= KERNEL_STARTS else OWN_CODE
    if program.startswith("hedgerow"):
        return CALLER
    return None if program.startswith(("swapper", "kworker", "perf")) else COMMAND


def count_samples(command: list[str], workspace: Path) -> collections.Counter[str | None]:
    data = workspace.with_name("perf.data")
    record = ["perf", "record", "-qa", "-e", "cpu-clock", "-F", f"{SAMPLES_PER_MS}000", "-o", data]
    clear(workspace)
    subprocess.run([*map(str, record), *command], cwd=workspace, check=True)
    lines = subprocess.check_output(["perf", "script", "-i", data, "-F", "comm,ip"], text=True)
    samples = (line.strip().rsplit(maxsplit=1) for line in lines.splitlines())
    return collections.Counter(spender(program, int(address, 16)) for program, address in samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hedgerow", type=Path)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--downloads", type=Path, default=DOWNLOADS)
    options = parser.parse_args()
    hedgerow, downloads = options.hedgerow.resolve(), options.downloads.resolve()
    download(downloads)
    print(f"| Work | Under | {' | '.join(SPENDERS)} |\n|---|---|{'--:|' * len(SPENDERS)}")
    with scratch_home() as home:
        watcher = build_watcher(home)
        for name in options.only or ["unpack", "checkout", "uv", "compile"]:
            work = WORKLOADS[name]
            workspace = furnished(home / name, work, downloads)
            known = prefixes(hedgerow, watcher, workspace)
            commands = [[*known[subject], "sh", "-c", work.command] for subject in SUBJECTS]
            rounds = [
                [count_samples(command, workspace) for command in commands]
                for _ in range(options.rounds)
            ]
            for subject, counts in zip(SUBJECTS, zip(*rounds, strict=True), strict=True):
                medians = [statistics.median(each[who] for each in counts) for who in SPENDERS]
                cells = " | ".join(f"{count / SAMPLES_PER_MS:,.0f}" for count in medians)
                print(f"| {work.title} | {heading(subject)} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
