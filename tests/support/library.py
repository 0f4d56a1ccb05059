"""Builds programs on libtally, for this machine or for others, and runs them on QEMU's emulated Arm PMU."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from support.commands import ROOT, TALLY, require, run
from support.programs import build

CROSS_TOOLS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tally"
MISSING = "is missing; scripts/install-cross-tools fetches it"


def library_sources(system="linux"):
    """Compiler arguments that build libtally into a program, so that it takes the program's flags."""
    folder = ROOT / "src" / "lib"
    sources = sorted([*folder.glob("*.c"), *(folder / system).glob("*.c")])
    return [f"-I{ROOT / 'src'}", '-DTALLY_VERSION="test"', "-pthread", *sources]


def on_library(source, *flags, **options):
    """Like `build`, with libtally, whichever flags the build folder's own was given."""
    return build(source, "-O2", *flags, library_archive(), "-pthread", **options)


def library_archive(*flags, compiler="gcc"):
    """libtally as one object file."""
    include, version, _, first, *rest = library_sources()
    headers = sorted([*(ROOT / "src" / "lib").rglob("*.h"), *(ROOT / "include" / "tally").glob("*.h")])
    arguments = ["-O2", "-fPIC", "-r", include, version, *flags, *rest]
    output = build(first, *arguments, name="libtally.o", compiler=compiler)
    if any(header.stat().st_mtime_ns > output.stat().st_mtime_ns for header in headers):
        output.unlink()
        return library_archive(*flags, compiler=compiler)
    return output


def for_arm(source, *flags, **options):
    """A static AArch64 program with libtally in it."""
    compiler = "aarch64-linux-gnu-gcc"
    require(compiler)
    library = library_archive(compiler=compiler)
    return build(source, "-O2", "-static", f"-I{ROOT / 'src'}", *flags, library, compiler=compiler, **options)


def run_emulated(programs, commands):
    """Boots Linux on an emulated PMU with `programs` in /, and returns what each of `commands` printed.

    A command is a program's name and arguments, after any `SETTING=VALUE` words for /proc/sys/kernel or `uid=N`.
    """
    require("qemu-system-aarch64", "cpio")
    kernel = CROSS_TOOLS / "vmlinuz-arm64"
    if not kernel.exists():
        pytest.skip(f"the arm64 kernel {MISSING}")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        root.chmod(0o777)
        for program in [for_arm(Path(__file__).with_name("init.c")), *programs]:
            shutil.copy(program, root)
        (root / "commands").write_text("".join(f"{command}\n" for command in commands))
        names = "\n".join([".", *(path.name for path in root.iterdir())])
        run("cpio", "--quiet", "-o", "-H", "newc", "-O", "initrd", input=names, cwd=root, check=True)
        machine = "-accel tcg -M virt -cpu cortex-a57 -smp 1 -m 256 -icount shift=0,sleep=off"
        devices = "-nic none -display none -monitor none -serial stdio -no-reboot"
        boot = ["-kernel", kernel, "-initrd", root / "initrd", "-append", "console=ttyAMA0 loglevel=0 panic=-1"]
        console = run("qemu-system-aarch64", *machine.split(), *devices.split(), *boot, check=True, timeout=180).stdout
    print(console)
    outputs = console.replace("\r", "").split("--- next\n")[1:]
    assert len(outputs) == len(commands) + 1
    return outputs[:-1]


def find_zig():
    zig = shutil.which("zig") or shutil.which("zig", path=CROSS_TOOLS / "zig" / "bin")
    if zig is None:
        pytest.skip(f"zig {MISSING}")
    return zig


@contextlib.contextmanager
def as_nobody(*programs):
    """Yields a folder that anyone may use, holding tally and `programs`, and options for `run` that drop root."""
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        for program in [TALLY, *programs]:
            shutil.copy(program, folder)
        yield folder, {"user": 65534, "group": 65534, "extra_groups": [], "cwd": folder}
