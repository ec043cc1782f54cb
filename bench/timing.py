"""Timing commands against each other, in a scratch home."""

import contextlib
import math
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

# The kernel tears a network namespace down in the background, which would slow the next run.
PAUSE = 0.04


@dataclass
class Subject:
    name: str
    command: list[str]
    folder: Path
    prepare: Callable[[], object] = lambda: None


@contextlib.contextmanager
def scratch_home() -> Iterator[Path]:
    """A home with credentials to hide. It is not in /tmp, which a run replaces."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        home = Path(name)
        for folder in ".ssh", ".aws", ".gnupg":
            (home / folder).mkdir()
        (home / ".netrc").touch()
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(HOME=name, PATH=path, LANG="C.UTF-8")
        yield home


def repository(path: Path) -> Path:
    subprocess.run(["git", "init", "-q", path], check=True)
    return path


def bubblewrap(roots: list[Path]) -> list[str]:
    """Like confinement: read-only but for the roots, with .git and credentials guarded."""
    home = Path.home()
    command = "bwrap --unshare-all --die-with-parent --new-session --ro-bind / /".split()
    command += "--dev /dev --proc /proc --tmpfs /tmp".split()
    for root in roots:
        command += ["--bind", str(root), str(root)]
    command += ["--ro-bind", str(roots[0] / ".git"), str(roots[0] / ".git")]
    for folder in ".ssh", ".aws", ".gnupg":
        command += ["--tmpfs", str(home / folder)]
    return [*command, "--ro-bind", "/dev/null", str(home / ".netrc")]


def once(subject: Subject) -> float:
    subject.prepare()
    os.chdir(subject.folder)
    silent = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    time.sleep(PAUSE)
    start = time.perf_counter()
    child = os.posix_spawnp(subject.command[0], subject.command, os.environ, file_actions=silent)
    status = os.waitpid(child, 0)[1]
    elapsed = time.perf_counter() - start
    if status != 0:
        raise SystemExit(f"{subject.name} failed: {' '.join(subject.command[:20])}")
    return elapsed * 1000


def samples(subjects: list[Subject], rounds: int) -> dict[str, list[float]]:
    """Milliseconds by name. Each round has a new order, as a run warms or chills the next."""
    times: dict[str, list[float]] = {subject.name: [] for subject in subjects}
    order = random.Random(0)
    for _ in range(rounds + 1):
        for subject in order.sample(subjects, len(subjects)):
            times[subject.name].append(once(subject))
    # The first round fills caches.
    return {name: each[1:] for name, each in times.items()}


def medians(subjects: list[Subject], rounds: int) -> dict[str, float]:
    return {name: statistics.median(each) for name, each in samples(subjects, rounds).items()}


def show(title: str, times: dict[str, float], against: str) -> None:
    print(f"\n{title}")
    for name, median in times.items():
        print(
            f"  {name:32} {median:9.2f} ms {median / times[against]:7.2f} x {against}", flush=True
        )


def paired_ratio(times: list[float], against: list[float]) -> tuple[float, float, float]:
    """Divides within each round, which cancels drift. Gives the median and its 95% interval."""
    ratios = sorted(one / other for one, other in zip(times, against, strict=True))
    # How many rounds fall below the true median is binomial, whatever the times' distribution.
    outside = max(0, math.floor(len(ratios) / 2 - 0.98 * math.sqrt(len(ratios)) - 0.5))
    return statistics.median(ratios), ratios[outside], ratios[-1 - outside]
