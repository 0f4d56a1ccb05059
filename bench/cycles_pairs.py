"""The pairs of commands that `bench/cycles` predicts. In each list, every third was kept out of the model's tuning."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, ROOT
from workload_sets import HERE, shell

FOLDER = BUILD / "bench"
PROGRAMS = ROOT / "bench" / "programs"


@dataclass(frozen=True)
class Pair:
    name: str
    commands: tuple[str, str]
    is_held_out: bool


def numbered(pairs: list[tuple[str, str, str]]) -> list[Pair]:
    return [Pair(name, (old, new), number % 3 == 2) for number, (name, old, new) in enumerate(pairs)]


def build(source: str, name: str, compiler: str) -> Path:
    """Compiles a file of programs/, unless that has been done since it changed."""
    output = FOLDER / name
    if not output.exists() or output.stat().st_mtime < (PROGRAMS / source).stat().st_mtime:
        FOLDER.mkdir(exist_ok=True)
        subprocess.run([*shlex.split(compiler), f"-I{ROOT}/include", "-o", output, PROGRAMS / source], check=True)
    return output


def one_cause() -> list[Pair]:
    """Each command prints the seconds of its region "pair"."""
    program = build("one_cause.cc", "one_cause", "g++ -O2 -fno-tree-vectorize -fno-math-errno")
    return numbered(
        [(name, f"{program} {name} fast", f"{program} {name} slow") for name in shell(str(program)).split()]
    )


def real() -> list[Pair]:
    compilers = {"gcc": "g++", "clang": "clang++"}
    built = {
        f"{name}{level}": build("libraries.cc", f"libraries-{name}{level}", f"{compilers[name]} {level}")
        for name, level in [*(("gcc", level) for level in ("-O0", "-O1", "-O2", "-O3", "-Os")), ("clang", "-O2")]
    }
    data, text = FOLDER / "data", FOLDER / "text"
    data.write_bytes(Path(shell("g++ -print-prog-name=cc1plus")).read_bytes()[:3_000_000])
    text.write_text(shell(f"g++ -E {HERE}/templates.cpp")[:1_000_000] * 4)
    shell(f"gzip -c {data} > {data}.gz; zstd -qc {data} > {data}.zst; xz -1 -c {data} > {data}.xz")

    def builds(task: str, old: str, new: str) -> tuple[str, str, str]:
        return f"{task}: {old}, {new}", f"{built[old]} {task}", f"{built[new]} {task}"

    def tasks(old: str, new: str) -> tuple[str, str, str]:
        return f"{old}, {new}", f"{built['gcc-O2']} {old}", f"{built['gcc-O2']} {new}"

    def tools(old: str, new: str, files: str) -> tuple[str, str, str]:
        options = {
            "zstd": " --single-thread --no-asyncio -qc",
            "xz": " -T1 -c",
            "gzip": " -c",
            "bzip2": " -c",
            "lz4": " -c",
        }
        old_line, new_line = (f"{tool}{options.get(tool.split()[0], '')} {files}" for tool in (old, new))
        return f"{old}, {new}", old_line, new_line

    def unpackers(old: str, new: str) -> tuple[str, str, str]:
        lines = {"gzip": "gzip -dc {}.gz", "zstd": "zstd --no-asyncio -dc {}.zst", "xz": "xz -T1 -dc {}.xz"}
        old_line, new_line = (
            lines[tool].format(data) + f" {lines[tool].split()[-1].format(data)}" * 4 for tool in (old, new)
        )
        return f"{old} -d, {new} -d", old_line, new_line

    many = " ".join([str(data)] * 16)
    return numbered(
        [
            builds("png", "gcc-O2", "gcc-O0"),
            builds("jpeg", "gcc-O2", "gcc-O0"),
            builds("textures", "gcc-O2", "gcc-O0"),
            builds("sort", "gcc-O2", "gcc-O0"),
            builds("noise", "gcc-O3", "gcc-O1"),
            builds("jpeg", "gcc-O3", "gcc-Os"),
            builds("png", "gcc-O3", "gcc-Os"),
            builds("textures", "gcc-O3", "gcc-O1"),
            builds("stb_format", "gcc-O2", "gcc-Os"),
            builds("hash_table", "gcc-O2", "gcc-O0"),
            builds("png", "gcc-O2", "clang-O2"),
            builds("noise", "gcc-O2", "clang-O2"),
            builds("jpeg", "gcc-O2", "clang-O2"),
            builds("heap_sort", "gcc-O2", "clang-O2"),
            builds("tree", "gcc-O2", "clang-O2"),
            tasks("stb_format", "libc_format"),
            tasks("sort", "libc_sort"),
            tasks("hash_table", "tree"),
            tasks("sort", "heap_sort"),
            tools("gzip -1", "gzip -6", str(data)),
            tools("zstd -3", "zstd -9", str(data)),
            tools("xz -0", "xz -3", str(data)),
            tools("lz4 -3", "lz4 -9", str(data)),
            tools("bzip2 -1", "bzip2 -9", str(data)),
            tools("zstd -6", "gzip -4", str(text)),
            tools("gzip -9", "bzip2 -5", str(text)),
            unpackers("zstd", "gzip"),
            tools("md5sum", "sha256sum", many),
            tools("b2sum", "sha1sum", many),
            unpackers("gzip", "xz"),
            ("luajit -joff, lua", f"luajit -joff {PROGRAMS}/words.lua", f"lua5.4 {PROGRAMS}/words.lua"),
            (
                "awk, perl",
                f"mawk '{{n += NF}} END {{print n}}' {text} {text} {text}",
                f"perl -ane '$n += @F; END {{print $n}}' {text}",
            ),
            ("sort, sort -k2", f"sort --parallel=1 {text}", f"sort --parallel=1 -k2 {text}"),
        ]
    )


def relinked() -> dict[str, list[str]]:
    """For each task, its commands in programs that are linked from one object file in different ways."""
    code = build("libraries.cc", "libraries.o", "g++ -O2 -c -ffunction-sections -fdata-sections")
    programs = []
    for number, (padding, order) in enumerate([(16, "none"), (1040, "name"), (70000, "alignment"), (4176, "name")]):
        pad = FOLDER / "pad.s"
        pad.write_text(f'.text\n.skip {padding}\n.section .rodata\n.skip {padding}\n.section .note.GNU-stack,""\n')
        programs.append(FOLDER / f"relinked{number}")
        shell(f"g++ -o {programs[-1]} {pad} {code} {'' if order == 'none' else f'-Wl,--sort-section={order}'}")
    tasks = ("png", "jpeg", "textures", "noise", "stb_format", "libc_format", "sort", "tree", "hash_table")
    return {task: [f"{program} {task}" for program in programs] for task in tasks}
