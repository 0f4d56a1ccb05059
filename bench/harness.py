"""What the benchmark scripts share. Each executable file in this folder is one, and `make bench` runs them all."""

import math
import os
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("TALLY_BUILD", ROOT / "build")).resolve()
TALLY = str(BUILD / "tally")
COUNT = [TALLY, "count", "--"]

Command = Sequence[str]
Outcome = tuple[int, bytes]


def compile_program(name: str, *flags: str) -> str:
    """Builds programs/NAME.c into the build folder."""
    output = BUILD / "bench" / name
    output.parent.mkdir(exist_ok=True)
    source = ROOT / "bench" / "programs" / f"{name}.c"
    subprocess.run(["cc", "-O2", "-g", "-D_GNU_SOURCE", f"-I{ROOT}/include", "-o", output, source, *flags], check=True)
    return str(output)


def timed(command: Command, env: Mapping[str, str] | None = None) -> tuple[float, Outcome]:
    """Wall seconds, with the exit status and output. `env` adds to the environment."""
    environment = {**os.environ, **(env or {})}
    start = time.perf_counter()
    run = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return time.perf_counter() - start, (run.returncode, run.stdout)


def interleaved_times(
    commands: Sequence[Command], runs: int, env: Mapping[str, str] | None = None
) -> list[list[float]]:
    """Each command's times, as they take turns; all NaN for one that fails, or whose output is not the first one's."""
    results = [[timed(command, env) for command in commands] for _ in range(runs)]
    expected = (0, results[0][0][1][1])
    return [
        [seconds for seconds, _ in column] if all(outcome == expected for _, outcome in column) else [math.nan] * runs
        for column in zip(*results, strict=True)
    ]


def best_times(commands: Sequence[Command], runs: int = 3, env: Mapping[str, str] | None = None) -> list[float]:
    return [min(times) for times in interleaved_times(commands, runs, env)]


def cost_of_two_cores(command: Command, env: Mapping[str, str]) -> tuple[float, float, float]:
    """For a command that uses a second core: its wall and CPU seconds, and its wall seconds when it has only one.

    The last is measured first, and so saves the translations."""
    alone, _ = timed(["taskset", "-c", str(min(os.sched_getaffinity(0))), *command], env)
    before = os.times()
    wall, (status, _) = timed(command, env)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return wall if status == 0 else math.nan, cpu, alone


def median_ratio(times: Sequence[float], baselines: Sequence[float]) -> float:
    """Of runs that were neighbours in time. With many short runs, the machine's drift cancels."""
    return statistics.median(seconds / baseline for seconds, baseline in zip(times, baselines, strict=True))


def side_by_side_times(commands: Sequence[Command], runs: int = 3, env: Mapping[str, str] | None = None) -> list[float]:
    """Mean CPU seconds of each command, or NaN if it fails, while all run again and again on one core.

    Whatever slows the machine then slows all alike, so on a shared host these ratios are far steadier than those of
    wall times. They leave out waiting, and any gain from a second core.
    """
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    quiet = [(os.POSIX_SPAWN_OPEN, descriptor, os.devnull, os.O_RDWR, 0) for descriptor in range(3)]

    def start(command: Command) -> int:
        return os.posix_spawnp(pinned[0], [*pinned, *command], {**os.environ, **(env or {})}, file_actions=quiet)

    times: list[list[float]] = [[] for _ in commands]
    running = {start(command): number for number, command in enumerate(commands)}
    while any(len(column) < runs for column in times):
        pid, status, usage = os.wait4(-1, 0)
        number = running.pop(pid)
        times[number].append(usage.ru_utime + usage.ru_stime if status == 0 else math.nan)
        running[start(commands[number])] = number
    for pid in running:  # these end with less company than the others had
        os.waitpid(pid, 0)
    return [sum(column) / len(column) for column in times]


class Targets:
    """Prints each figure beside its target, and remembers whether any was missed."""

    def __init__(self) -> None:
        self.status = 0

    def at_most(self, what: str, value: float, limit: float) -> None:
        self.judge(f"{what}: {value:.2f}, target at most {limit:.2f}", value <= limit)

    def at_least(self, what: str, value: float, limit: float) -> None:
        self.judge(f"{what}: {value:.2f}, target at least {limit:.2f}", value >= limit)

    def judge(self, line: str, is_met: bool) -> None:
        print("met   " if is_met else "MISSED", line, flush=True)
        self.status |= not is_met
