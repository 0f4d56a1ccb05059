"""Runs commands on the emulated machine of scripts/emulated_machine.py, as `support` does on this one.

The machine sees this tree and its build folder at their own paths. An AArch64 host stands in for every such machine."""

import contextlib
import functools
import json
import os
import platform
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from engine.cases import PROGRAMS as CASES
from engine.cases import SKIPPED, check_expectations, check_sums, require_processor
from support import BUILD, ROOT, build, build_text, require, run
from support.commands import Counted, Result

sys.path.insert(0, str(ROOT / "scripts"))
import emulated_machine
from emulated_machine import Hardware

IS_NATIVE = platform.machine() == "aarch64"
INSTALLED = BUILD if IS_NATIVE else Path("/usr/local/bin")
COMPILER = "aarch64-linux-gnu-gcc"
FEATURES = "-march=armv8.5-a+sve2+crypto"
PROGRAMS = ROOT / "tests/aarch64/programs"
CHECKED = {"TALLY_ENGINE": INSTALLED / "checked/tally-engine"}
MODES = {
    "default": {},
    "traces": CHECKED | {"TALLY_TRACE_THRESHOLD": 1},
    "tiny-cache": CHECKED | {"TALLY_TRACE_THRESHOLD": 8, "TALLY_CACHE_KIB": 256, "TALLY_LARGE_PROGRAM": 2000},
}

# Every feature, and a PMU that counts instructions exactly.
COUNTING = Hardware()
# Like the servers of today, and faster to emulate.
SERVER = Hardware("neoverse-n1", cores=2, counts_instructions=False)
LARGE_PAGES = Hardware(page_kib=16, counts_instructions=False, has_aslr=False)


def cross(source, *flags, **options):
    require(COMPILER)
    return build(source, *flags, **{"compiler": COMPILER, **options})


def cross_text(file_name, text, *flags, **options):
    require(COMPILER)
    return build_text(file_name, text, *flags, **{"compiler": COMPILER, **options})


@functools.cache
def built():
    """The folder of the build for AArch64."""
    if IS_NATIVE:
        return BUILD
    if not emulated_machine.BUILD.exists():
        pytest.skip("there is no cross build; `make test-aarch64` makes one")
    emulated_machine.cross_build("checked-engine", "tally-heap")
    return emulated_machine.BUILD


def system_root():
    built()
    return Path("/") if IS_NATIVE else emulated_machine.system_root()


class Guest:
    """The tests' folder `exchange` is the commands' folder `shared`."""

    slowness = 8

    def __init__(self, machine, exchange, shared, page_bytes):
        self.machine = machine
        self.exchange = exchange
        self.shared = shared
        self.page_bytes = page_bytes

    def is_stuck(self):
        return self.machine.is_busy

    def require_all_features(self):
        """Those of generated programs, which the machine COUNTING has."""

    def shell(self, script, env=None, timeout=300):
        """Starts in a folder that is empty after each `clear`."""
        script = "".join(f"export {name}={shlex.quote(str(value))}\n" for name, value in (env or {}).items()) + script
        print("$", script)
        (self.exchange / "script").write_text(script)
        self.machine.send(
            "cd /home/work; setsid /bin/sh /mnt/script >/run/out 2>/run/err; s=$?; cp /run/out /run/err /mnt; (exit $s)"
        )
        status = self.machine.wait(timeout)
        result = Result(status, *(os.fsdecode((self.exchange / name).read_bytes()) for name in ("out", "err")))
        print(f"status {status}", result.stderr[-2000:], sep="\n")
        return result

    def run(self, *command, **options):
        return self.shell("exec " + shlex.join(map(str, command)), **options)

    def json_of(self, subcommand, *arguments, **options):
        file = self.exchange / "report.json"
        file.unlink(missing_ok=True)
        result = self.run("tally", subcommand, "--json", self.shared / file.name, *arguments, **options)
        assert file.exists(), f"tally wrote no report and ended with status {result.status}"
        return Counted(result.status, result.stdout, result.stderr, json.loads(file.read_text()))

    def count(self, *command, options=(), **run_options):
        return self.json_of("count", "-q", *options, "--", *command, **run_options)

    def pmu_count(self, *command):
        """For a program whose first SVE instruction traps, and no other. The PMU counts that one twice."""
        report = self.json_of("stat", "-e", "instructions", "--", *command).report
        return report["totals"]["instructions"] - 1

    def clear(self):
        self.machine.check("cd / && rm -rf /home/work && mkdir /home/work")

    def cases(self, source):
        """The program with the cases of that file; see tests/engine/programs/cases.h."""
        flags = [
            "-O1",
            "-g",
            "-pthread",
            f"-I{CASES}",
            f"-DPAGE_BYTES={self.page_bytes}",
            f"-DSLOWNESS={self.slowness}",
        ]
        shared = [cross(CASES / name, *flags, "-c") for name in ("cases.c", "aarch64.S")]
        return cross(source, *flags, *shared, "-lm", *["-static"] * (source.stem == "sandboxes"))

    def check_case(self, program, name, **options):
        bare = self.run(program, name)
        if bare.status == SKIPPED:
            pytest.skip(bare.stderr.strip())
        assert bare.status == 0, f"the case itself is wrong: it fails bare. {bare.stdout}"
        self.clear()
        counted = self.count(program, name, **options)
        assert counted.outcome == bare.outcome
        check_expectations(counted)
        check_sums(counted.report)
        return counted


class Host(Guest):
    slowness = 1

    def is_stuck(self):
        return False

    def require_all_features(self):
        require_processor("sve2", "paca", "atomics", "aes")

    def shell(self, script, env=None, timeout=300):
        env = {"PATH": f"{BUILD}:{os.environ['PATH']}", **(env or {})}
        return run("sh", "-c", script, env=env, cwd=self.exchange / "work", timeout=timeout)

    def pmu_count(self, *command):
        pytest.skip("only the emulated PMU counts exactly")

    def clear(self):
        shutil.rmtree(self.exchange / "work", ignore_errors=True)
        (self.exchange / "work").mkdir()


@contextlib.contextmanager
def start_guest(hardware):
    if IS_NATIVE:
        with tempfile.TemporaryDirectory(prefix="tally-") as folder:
            yield Host(None, Path(folder), Path(folder), os.sysconf("SC_PAGE_SIZE"))
        return
    require("qemu-system-aarch64")
    folder = built()
    with emulated_machine.boot(hardware, {ROOT: ROOT, BUILD: BUILD}) as machine:
        machine.check(f"cd {shlex.quote(str(folder))} && mkdir {INSTALLED}")
        machine.check(f"cp -r tally tally-engine tally-heap.so checked {INSTALLED}")
        machine.check("mount -t tmpfs none /usr/lib/debug")  # reading it would take most of the time
        yield Guest(machine, machine.exchange, Path("/mnt"), hardware.page_kib << 10)
