#!/usr/bin/env python3
"""Measures what limits add to start-up, and compares a run with none to an earlier build's."""

import argparse
from pathlib import Path

from timing import Subject, paired_ratio, repository, samples, scratch_home

LIMITS = "--memory 1G --processes 100 --disk 1G".split()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hedgerow", type=Path)
    parser.add_argument("--before", type=Path, help="an earlier build to compare with")
    parser.add_argument("--rounds", type=int, default=300)
    options = parser.parse_args()
    hedgerow = str(options.hedgerow.resolve())
    commands = {"no limit": [hedgerow, "run"], "all three limits": [hedgerow, "run", *LIMITS]}
    if options.before:
        commands = {"before": [str(options.before.resolve()), "run"], **commands}
    with scratch_home() as home:
        workspace = repository(home / "workspace")
        subjects = [Subject(name, [*run, "true"], workspace) for name, run in commands.items()]
        times = samples(subjects, options.rounds)
    first, *others = commands
    for name in others:
        median, low, high = paired_ratio(times[name], times[first])
        print(f"{name:18} {median:.3f} x {first} ({low:.3f} to {high:.3f})")


if __name__ == "__main__":
    main()
