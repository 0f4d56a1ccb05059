"""Compiles test programs, once for all tests and workers, into the build folder."""

import fcntl
import hashlib
import shlex
from pathlib import Path

from support.commands import BUILD, ROOT, run

PROGRAMS = BUILD / "tests" / "programs"
FREESTANDING = ("-static", "-nostdlib", "-ffreestanding", "-fno-stack-protector", "-fno-pie", "-no-pie")


def folder_for(stem, *ingredients):
    folder = PROGRAMS / f"{stem}-{hashlib.sha256(repr(ingredients).encode()).hexdigest()[:10]}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def is_fresh(output, rule, inputs):
    """Whether `output` is newer than `inputs`, and than the headers that the compiler listed in `rule`."""
    if not output.exists():
        return False
    if rule.exists():
        inputs = [*inputs, *map(Path, shlex.split(rule.read_text().replace("\\\n", " "))[1:])]
    return all(path.exists() and path.stat().st_mtime_ns <= output.stat().st_mtime_ns for path in inputs)


def build(source, *flags, name=None, compiler=None):
    """Compiles and links a C, C++ or assembly file, and returns the program's path. Copy it before changing it.

    `flags` follow the source, so they may name libraries and further inputs. Those given as a Path are watched for
    changes. The folder include/ is on the search path.
    """
    source = Path(source)
    compiler = compiler or ("g++" if source.suffix in (".cc", ".cpp") else "gcc")
    defines = ["-D_GNU_SOURCE", f"-I{ROOT / 'include'}"]
    folder = folder_for(source.stem, source, flags, name, compiler)
    output, rule = folder / (name or source.stem), folder / "rule.d"
    inputs = [source, *(flag for flag in flags if isinstance(flag, Path))]
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_fresh(output, rule, inputs):
            listing = ["-MMD", "-MT", "program", "-MF", rule]
            run(compiler, *defines, *listing, "-o", output, source, *flags, check=True, timeout=300)
    return output


def build_text(file_name, text, *flags, **options):
    """Like `build`, for source text: `build_text("loop.S", "...", *FREESTANDING)`."""
    source = folder_for("source", file_name, text) / file_name
    with open(source, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if source.stat().st_size == 0:
            file.write(text)
    return build(source, *flags, **options)


def step_count(*command, **options):
    """The oracle: how many instructions a program executes, by single-stepping, at about 150,000 a second.

    The program has one thread, no children and no signals.
    """
    result = run(build(Path(__file__).with_name("stepcount.c"), "-O2"), *command, check=True, **options)
    return int(result.stderr.splitlines()[-1])
