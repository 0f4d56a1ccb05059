"""Functions whose code has another name than the source gave it: indirect, renumbered and merged ones."""

import csv
import json
import re

import pytest

from support import ROOT, build_text, count, require, run, tally

SPIN = '#define SPIN(N) do { long n = N; __asm__ volatile("1: dec %0; jnz 1b" : "+r"(n)); } while (0)\n'
COPIES = """
#include <string.h>
char from[3000], to[3000];
void *(*volatile copy)(void *, const void *, size_t) = memcpy;
int (*volatile compare)(const void *, const void *, size_t) = memcmp;
int main(void) { for (int i = 0; i < 1000; i++) { copy(to, from, 300); compare(to, from, 300); } }
"""
INDIRECT = """
#include "spin.h"
LINKAGE void fast(void) { spin(1000); }
LINKAGE void slow(void) { spin(9000); }
volatile int is_modern = 1;
static void *pick(void) { return is_modern ? fast : slow; }
static void *resolve(void) { return pick(); }
void work(void) __attribute__((ifunc("resolve")));
int main(void) { work(); work(); idle(5); }
"""
TWINS = """
#define TWIN(name, step) __attribute__((noinline)) static int name(int n) \\
    { int sum = 0; for (volatile int i = 0; i < n; i++) sum += i * step; return sum; }
TWIN(one, 3)
TWIN(other, STEP)
int main(int count, char **words) { return one(count * 100) + other(count * 1000) == 1; }
"""
MERGERS = {
    "gcc": ("gcc", "-O2"),
    "gold": ("gcc", "-O1", "-g", "-ffunction-sections", "-fuse-ld=gold", "-Wl,--icf=all"),
    "lld": ("clang", "-O1", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all"),
}
WITH_SPIN = f"-I{ROOT / 'tests/regions'}"


def as_json(*arguments, **options):
    result = tally(*arguments, "--json", "-", "-q", check=True, **options)
    return json.loads(result.stdout)


def changed(old, new):
    return [row for row in as_json("compare", old, new)["comparisons"][0]["functions"] if row["status"] != "same"]


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
@pytest.mark.parametrize("debug_files", ["/usr/lib/debug", "/nonexistent"])
@pytest.mark.parametrize("name", ["memcpy", "memcmp"])
def test_an_indirect_function_of_libc_is_found_by_its_name(name, debug_files, flags, tmp_path):
    program, env, saved = (
        build_text("copies.c", COPIES, "-O1", *flags),
        {"TALLY_DEBUG_DIRECTORY": debug_files},
        tmp_path / "p",
    )
    count(program, options=["--calls", "-o", saved], env=env)
    callers = csv.DictReader(tally("report", saved, "--callers", name, "--format", "csv").stdout.splitlines())
    [called] = [int(row["instructions"]) for row in callers if (row["caller"], row["call_count"]) == ("main", "1000")]
    group = as_json("report", saved, "--group", f"it={name}")["groups"]
    figures = [
        next(row["instructions"] for row in group if row["name"] == "it"),
        as_json("report", saved, "--only-function", name)["totals"]["instructions"],
        count(program, options=["--only-in", name], env=env).totals["instructions"],
    ]
    # The start of the process makes a few calls too.
    assert all(10_000 < called <= figure < 1.2 * called for figure in figures), figures


@pytest.mark.parametrize(
    "flags",
    [
        ("-O0", "-DLINKAGE=static"),
        ("-O1", "-DLINKAGE=static", "-fno-pie", "-no-pie"),
        ("-O1", "-DLINKAGE=", "-fPIC", "-shared"),
    ],
    ids=["through a helper", "absolute", "exported"],
)
def test_the_variant_of_a_program_s_own_indirect_function_is_chosen(flags):
    program = build_text("indirect.c", INDIRECT, WITH_SPIN, *flags)
    if "-shared" in flags:
        program = build_text("user.c", "int main(void);", program)
    counted = count(program, options=["--only-in", "work"])
    assert counted.function("spin")["instructions"] == 2 * 2002
    assert {row["name"] for row in counted.report["functions"]} == {"spin", "fast"}
    assert (counted.function("fast")["aliases"], counted.report["warnings"]) == (["work"], [])


def test_an_indirect_function_whose_variants_are_unknown_is_refused():
    source = """static void variant(void) {}
    static void (*volatile table[])(void) = {variant};
    static void *resolve(void) { return table[0]; }
    void copy(void) __attribute__((ifunc("resolve")));
    int main(void) { copy(); }"""
    namesake = build_text("namesake.c", "__attribute__((constructor)) static void copy(void) {}", "-c")
    refused = tally("count", "--only-in", "copy", build_text("table.c", source, namesake))
    assert refused.status == 125 and "indirect function" in refused.stderr


@pytest.mark.parametrize(
    ("suffix", "compiler", "linker"), [("c", "clang", "lld"), ("cc", "clang++", "lld"), ("c", "gcc", "bfd")]
)
def test_namesakes_that_link_time_optimisation_numbered(suffix, compiler, linker, tmp_path):
    require(compiler, f"ld.{linker}")
    step = SPIN + "__attribute__((noinline)) static void step(void) { SPIN({}); }\n"
    unrelated = "__attribute__((used)) static volatile int unrelated;\n"
    (tmp_path / f"a.{suffix}").write_text(
        step.replace("{}", "1000") + unrelated + "void other(void); int main(void) { step(); other(); }"
    )
    for name, more in ("old", ""), ("new", unrelated):
        (tmp_path / f"b.{suffix}").write_text(more + step.replace("{}", "3000") + "void other(void) { step(); }")
        run(
            compiler,
            "-O1",
            "-flto",
            f"-fuse-ld={linker}",
            f"a.{suffix}",
            f"b.{suffix}",
            "-o",
            name,
            cwd=tmp_path,
            check=True,
        )
    assert re.search(r"stepv?\.", run("nm", tmp_path / "new").stdout)
    assert not [row for row in changed(tmp_path / "old", tmp_path / "new") if "step" in row["name"]]
    for option in "--only-in", "--only-function":
        assert count(tmp_path / "new", options=[option, "step"]).totals["instructions"] == 2002 + 6002


@pytest.mark.parametrize("merger", MERGERS)
def test_merged_functions_keep_both_names(merger, tmp_path):
    compiler, *flags = MERGERS[merger]
    require(compiler, "ld.gold", "ld.lld")
    merged, apart = (build_text("twins.c", TWINS, *flags, f"-DSTEP={step}", compiler=compiler) for step in (3, 5))
    separate = count(apart)
    both = separate.function("one")["instructions"] + separate.function("other")["instructions"]
    count(merged, options=["-o", tmp_path / "part"])
    tally("merge", "-o", tmp_path / "p", tmp_path / "part", check=True)
    for name in "one", "other":
        assert count(merged, options=["--only-in", name]).totals["instructions"] == both
        assert as_json("report", tmp_path / "p", "--only-function", name)["totals"]["instructions"] == both
    assert any(
        text in tally("report", tmp_path / "p", "--top", "all").stdout
        for text in ("one (also other)", "other (also one)")
    )
    assert not [row for row in changed(merged, apart) if row["image"] == "twins" and row["name"] != "main"]


def test_a_library_s_private_names_match_no_pattern():
    source = "#include <stdlib.h>\nint main(void) { void *volatile block = malloc(1); free(block); }"
    counted = count(build_text("frees.c", source), options=["--exclude-function", "_*"])
    assert any((row["name"], row["image"]) == ("free", "libc.so.6") for row in counted.report["functions"])
