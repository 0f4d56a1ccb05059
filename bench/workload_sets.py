"""Real programs to measure. Each set prepares its inputs in a folder, and returns its commands by name."""

import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent / "workloads"
Workloads = dict[str, str]


def shell(command: str) -> str:
    return subprocess.run(command, shell=True, check=True, text=True, stdout=subprocess.PIPE).stdout.strip()


def compiled(work: Path) -> Workloads:
    cc1plus = shell("g++ -print-prog-name=cc1plus")
    data = Path(cc1plus).read_bytes()
    (work / "small").write_bytes(data[:3_000_000])
    (work / "large").write_bytes(data[:16_000_000])
    shell(f"g++ -E {HERE}/templates.cpp -o {work}/templates.ii")
    return {
        "xz": f"/usr/bin/xz -6 -T1 -c {work}/small",
        "gzip": f"/usr/bin/gzip -6 -c {work}/large",
        "zstd": f"/usr/bin/zstd -12 --single-thread --no-asyncio -q -c {work}/large",
        "sqlite": f"/usr/bin/sqlite3 -batch -init {HERE}/orders.sql :memory: .quit",
        "python": f"/usr/bin/python3 {HERE}/mixed.py",
        "lua": f"/usr/bin/lua5.4 {HERE}/mixed.lua",
        "perl": f"/usr/bin/perl {HERE}/text.pl",
        "cc1plus": f"{cc1plus} -quiet -fpreprocessed -O1 {work}/templates.ii -o -",
    }


def runtimes(work: Path) -> Workloads:
    shell(f"clang -O2 -c -emit-llvm {HERE}/sieve.c -o {work}/sieve.bc")
    shell(f"erlc -o {work} {HERE}/mix.erl")
    return {
        "lli": f"lli -jit-kind=mcjit {work}/sieve.bc",
        "ecl": f"ecl --norc --shell {HERE}/big.lisp",
        "erlang": f"erl -noshell -pa {work} -s mix main -s erlang halt",
        "node": f"node {HERE}/objects.js",
    }


def threaded(work: Path) -> Workloads:
    """Threads, processes and timers that race."""
    source = HERE / "threads"
    shell(f"cc -O2 -pthread {source}/pools.c -o {work}/pools")
    shell(f"cc -O2 -fopenmp {source}/openmp.c -o {work}/openmp")
    shell(f"rustc -O {source}/channels.rs -o {work}/channels")
    shell(f"go build -o {work}/garbage {source}/garbage.go")
    shell(f"javac -d {work} {source}/Words.java")
    shell(f"erlc -o {work} {HERE}/mix.erl")
    python = ("threads", "processes", "asyncio", "loopback", "timers")
    return {
        **{way: f"{work}/pools {way} 2000" for way in ("queue", "spin", "steal")},
        "openmp": f"{work}/openmp",
        "rust": f"{work}/channels",
        "go": f"{work}/garbage",
        "java": f"java -cp {work} Words",
        "node": f"node {HERE}/objects.js",
        "workers": f"node {source}/workers.js",
        "erlang": f"erl -noshell -pa {work} -s mix main -s erlang halt",
        **{way: f"/usr/bin/python3 {source}/together.py {way}" for way in python},
        "pipeline": "sh -c 'seq 500000 | rev | sort | gzip | cksum'",
        "make": f"make -s -j4 -f {source}/parts.mk",
    }


def startup(_: Path) -> Workloads:
    return {"true": "/bin/true", "python": "/usr/bin/python3 -c pass"}


def short(work: Path) -> Workloads:
    """Work that is mostly start-up: many small processes, and brief runs of large programs."""
    for i in range(40):
        (work / f"unit{i}.c").write_text(f'#include <stdio.h>\nint f{i}(int n) {{ return printf("%d", n * {i}); }}\n')
    (work / "Makefile").write_text("all: $(patsubst %.c,%.o,$(wildcard unit*.c))\n")
    return {
        "make": f"make -s -B -C {work}",
        "pipelines": "bash -c 'for i in $(seq 300); do echo a$i | sed s/a/b/ | wc -c; done'",
        "clang": f"clang -O2 -S {work}/unit1.c -o -",
        "node": "node -e 1",
        "imports": "/usr/bin/python3 -c 'import argparse, asyncio, json, unittest'",
    }


def environment(work: Path) -> dict[str, str]:
    return {"PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0", "JITDUMPDIR": str(work)}


SETS = {prepare.__name__: prepare for prepare in (compiled, runtimes, short, startup)}
