#!/usr/bin/env python3
"""Measures what judging an agent's file call adds to starting the executable."""

import argparse
import json
import statistics
import subprocess
from pathlib import Path

from timing import Subject, paired_ratio, repository, samples, scratch_home, show

CALLS = {"claude": ["Read", "Write"], "gemini": ["write_file"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hedgerow", type=Path)
    parser.add_argument("--rounds", type=int, default=100)
    options = parser.parse_args()
    hedgerow = str(options.hedgerow.resolve())
    with scratch_home() as home:
        workspace = repository(home / "workspace")

        def subject(name: str, given: object, *arguments: str) -> Subject:
            """Every subject gets its input from the same shell, whose cost so cancels out."""
            file = home / f"{name}.json"
            file.write_text(json.dumps(given))
            return Subject(name, ["sh", "-c", 'exec "$@" <"$0"', str(file), *arguments], workspace)

        # The quickest way through the executable: a call that needs no verdict.
        unjudged = {"tool_name": "other", "tool_input": {}}
        subjects = [
            subject("shell", None, "/bin/true"),
            subject("starting", unjudged, hedgerow, "hook", "gemini"),
            subject("run -- true", None, hedgerow, "run", "--", "true"),
        ]
        for agent, tools in CALLS.items():
            subprocess.run(
                [hedgerow, "init", agent], cwd=workspace, check=True, capture_output=True
            )
            for tool in tools:
                call = {"tool_name": tool, "tool_input": {"file_path": str(workspace / "f")}}
                subjects.append(subject(f"{agent} {tool}", call, hedgerow, "hook", agent))
        times = samples(subjects, options.rounds)

    show("A hook", {name: statistics.median(each) for name, each in times.items()}, "starting")

    def beyond(name: str, base: str) -> list[float]:
        return [time - statistics.median(times[base]) for time in times[name]]

    print("\nWhat judging adds, as a share of `hedgerow run -- true` (95% interval)")
    for name in list(times)[3:]:
        share, low, high = paired_ratio(beyond(name, "starting"), beyond("run -- true", "shell"))
        print(f"  {name:32} {share:5.2f} ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
