#!/usr/bin/env python3
"""Measures how long `true` takes under Hedgerow and its peers, and draws the README's chart.

It needs bubblewrap, socat and ripgrep, and installs the other peers with npm.
"""

import argparse
import json
import math
import re
import subprocess
import time
from pathlib import Path

from timing import Subject, bubblewrap, medians, repository, scratch_home, show

PEERS = ["@openai/codex", "@anthropic-ai/sandbox-runtime"]


def against_peers(hedgerow: str, peers: Path, workspace: Path, rounds: int) -> dict[str, float]:
    settings = {
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": ["~/.ssh"], "allowWrite": ["."], "denyWrite": []},
    }
    (Path.home() / ".srt-settings.json").write_text(json.dumps(settings))
    programs = peers / "node_modules/.bin"
    commands = {
        "no sandbox": ["true"],
        "Hedgerow": [hedgerow, "run", "--", "true"],
        "Hedgerow, landlock": [hedgerow, "run", "--backend", "landlock", "--", "true"],
        "bubblewrap": [*bubblewrap([workspace]), "true"],
        "Codex": [str(programs / "codex"), "sandbox", "-P", ":workspace", "--", "true"],
        "sandbox-runtime": [str(programs / "srt"), "true"],
    }
    return medians([Subject(name, line, workspace) for name, line in commands.items()], rounds)


def memory(hedgerow: str, workspace: Path) -> None:
    def family(process: int) -> list[int]:
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
        return [process, *(member for child in children for member in family(int(child)))]

    with subprocess.Popen([hedgerow, "run", "--", "sleep", "1"], cwd=workspace):
        time.sleep(0.5)
        own = family(int(Path("/proc/thread-self/children").read_text()))[:-1]
        statuses = "".join(Path(f"/proc/{process}/status").read_text() for process in own)
    private, mapped = (
        [int(size) / 1024 for size in re.findall(rf"{field}:\s*(\d+)", statuses)]
        for field in ("RssAnon", "RssFile")
    )
    # All map the same executable and libraries.
    print(f"\nMemory of Hedgerow's {len(own)} processes: {sum(private) + max(mapped):.1f} MB")


def by_files(hedgerow: str, home: Path, rounds: int) -> None:
    empty, flat, deep = (repository(home / name) for name in ("empty", "flat", "deep"))
    for number in range(100_000):
        (flat / str(number)).touch()
        file = deep.joinpath(*f"{number:05}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    subprocess.run(["sync"], check=True)
    command = [hedgerow, "run", "--", "true"]
    subjects = [Subject(folder.name, command, folder) for folder in (empty, flat, deep)]
    show("A workspace of 100,000 files", medians(subjects, rounds), "empty")


def by_roots(hedgerow: str, workspace: Path, rounds: int) -> None:
    roots = [workspace.parent / "roots" / str(number) for number in range(2000)]
    for root in roots:
        root.mkdir(parents=True)

    def confined(count: int) -> Subject:
        flags = [f"--write={root}" for root in roots[:count]]
        return Subject(f"Hedgerow, {count}", [hedgerow, "run", *flags, "--", "true"], workspace)

    peer = Subject("bubblewrap, 200", [*bubblewrap([workspace, *roots[:200]]), "true"], workspace)
    times = medians([peer, confined(200), confined(2000)], rounds)
    show("Writable roots", times, "bubblewrap, 200")
    print(
        f"  2000 take {times['Hedgerow, 2000'] / times['Hedgerow, 200']:.1f} times as long as 200"
    )


def chart(times: dict[str, float]) -> str:
    ranked = sorted(times.items(), key=lambda item: item[1])
    # Logarithmic, from a third of the quickest, as the times span three powers of ten.
    origin = ranked[0][1] / 3
    scale = 420 / math.log(ranked[-1][1] / origin)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{28 * len(ranked) + 44}" '
        'font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="22">Time to run "true" (median, logarithmic scale)</text>',
    ]
    for row, (name, median) in enumerate(ranked):
        top, width = 28 * row + 36, round(scale * math.log(median / origin))
        colour = "#2e7d32" if name.startswith("Hedgerow") else "#9e9e9e"
        lines += [
            f'<text x="150" y="{top + 15}" text-anchor="end">{name}</text>',
            f'<rect x="158" y="{top}" width="{width}" height="20" fill="{colour}"/>',
            f'<text x="{164 + width}" y="{top + 15}">{median:.1f} ms</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])


def main() -> None:
    top = Path(__file__).resolve().parent.parent
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hedgerow", type=Path)
    parser.add_argument("--peers", type=Path, default=top / "target/peers")
    parser.add_argument("--chart", type=Path, default=top / "docs/startup.svg")
    parser.add_argument("--rounds", type=int, default=60)
    options = parser.parse_args()
    hedgerow, peers = str(options.hedgerow.resolve()), options.peers.resolve()
    drawing = options.chart.resolve()
    if not (peers / "node_modules").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", peers, *PEERS], check=True)
    with scratch_home() as home:
        workspace = repository(home / "workspace")
        times = against_peers(hedgerow, peers, workspace, options.rounds)
        show("Start-up", times, "bubblewrap")
        print(f"  Hedgerow takes {times['Hedgerow'] / times['Codex']:.3f} of Codex's time")
        drawing.write_text(chart(times))
        memory(hedgerow, workspace)
        by_files(hedgerow, home, options.rounds)
        by_roots(hedgerow, workspace, options.rounds // 4)


if __name__ == "__main__":
    main()
