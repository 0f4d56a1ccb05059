"""`tally compare`, and the commands on saved profiles, with real runs."""

import re
import shutil
from pathlib import Path

import pytest

from profiles.handmade import as_json, changes, refusal, text_of
from support import FREESTANDING, ROOT, build_text, count, require, run, tally

TURNS = 1000
PROGRAM = """\
static void __attribute__((noipa)) steady(void) {
    for (int i = 0; i < 500; i++)
        __asm__ volatile("nop");
}
static void __attribute__((noipa)) hot(void) {
    for (int i = 0; i < TURNS; i++) {
        __asm__ volatile("nop");
EXTRA    }
}
int main(void) {
    steady();
    hot();
}
"""
LOOP = """
    .globl _start
    .type _start, @function
_start:
    mov $TURNS, %ebx
1:  dec %ebx
    jnz 1b
    mov $60, %eax
    xor %edi, %edi
    syscall
    .size _start, . - _start
"""


def loop(turns):
    """Executes 2 * turns + 4 instructions."""
    return build_text("loop.S", LOOP.replace("TURNS", str(turns)), *FREESTANDING, name=f"loop{turns}")


def version(name, extra):
    text = PROGRAM.replace("TURNS", str(TURNS)).replace("EXTRA", extra)
    return build_text("program.c", text, "-O1", "-g", name=name)


@pytest.fixture
def versions(tmp_path):
    old, new = version("old", ""), version("new", '        __asm__ volatile("nop");\n')
    return shutil.copy(old, tmp_path), shutil.copy(new, tmp_path)


def test_one_instruction_added_to_a_loop_is_exactly_that(versions):
    (diff,) = as_json("compare", *versions)["comparisons"]
    assert {event: change for event, change in diff["change"].items() if change} == {"instructions": TURNS}
    assert changes(diff["functions"]) == [("hot", TURNS)]
    assert diff["warnings"] == []


def test_the_line_is_found_and_saved_profiles_need_no_binaries(versions, tmp_path):
    old, new = tmp_path / "old.tally", tmp_path / "new.tally"
    assert tally("compare", *versions, "-o", old, "-o", new, "--fail-above", "+999").status == 1
    for program in versions:
        Path(program).unlink()
    (line,) = as_json("diff", old, new, "--by", "line")["lines"]
    assert (line["function"], line["change"]["instructions"]) == ("hot", TURNS)
    assert line["new"]["line"] in (7, 8)  # the two are alike
    assert changes(as_json("diff", old, new, "--by", "mnemonic")["mnemonics"]) == [("nop", TURNS)]
    text = text_of("annotate", new, "hot")
    assert re.search(r'1,000 +\S+% +8 +__asm__ volatile\("nop"\);', text)
    assert re.search(r"1,000 +\S+% +0x\w+ +program.c:8 +nop", text)


def test_each_command_is_compared_with_the_first():
    report = as_json("compare", loop(100), loop(101), loop(50), "--fail-above", "0.9%", status=1)
    assert [(diff["change"]["instructions"], diff["gate"]["passed"]) for diff in report["comparisons"]] == [
        (2, False),
        (-100, True),
    ]


def test_runs_show_the_spread():
    (diff,) = as_json("compare", loop(100), loop(101), "--runs", "3")["comparisons"]
    assert [diff[side]["events"][0]["runs"] for side in ("old", "new")] == [[204] * 3, [206] * 3]
    assert re.search(
        r"\+2 .* 204 +206 +0 +0 +real +instructions", text_of("compare", loop(100), loop(101), "--runs", "2")
    )


def test_the_median_and_spread_of_runs_are_of_what_is_selected(tmp_path):
    text = """
        #include "regions/spin.h"
        #include <fcntl.h>
        #include <unistd.h>
        int main(int count, char **words) {
            int log = open(words[1], O_WRONLY | O_CREAT | O_APPEND, 0600);
            int run = lseek(log, 0, SEEK_END);
            spin((int[]){300, 100, 200}[run]);
            idle((int[]){1, 50000, 90000}[run]);
            return write(log, "", 1) != 1;
        }"""
    program = build_text("varying.c", text, f"-I{ROOT / 'tests'}")
    options = ["--runs", "3", "--only-function", "spin"]
    (diff,) = as_json("compare", *options, f"{program} {tmp_path}/a", f"{program} {tmp_path}/b")["comparisons"]
    counted = count(program, tmp_path / "c", options=options).report
    for report in (diff["old"], diff["new"], counted):
        assert (report["totals"]["instructions"], report["events"][0]["runs"]) == (402, [602, 202, 402])
    assert diff["beyond_noise"]["instructions"] is False


def test_commands_are_split_as_a_shell_would_and_their_output_is_kept_out():
    (diff,) = as_json("compare", "echo 'a  b' \"c\"", "echo d")["comparisons"]
    assert diff["old"]["command"] == ["echo", "a  b", "c"]


@pytest.mark.parametrize("line", ["echo a | cat", "A=1 true", "echo $(true)"])
def test_if_one_command_needs_a_shell_all_get_one(line):
    (diff,) = as_json("compare", "true", line)["comparisons"]
    assert [diff[side]["command"] for side in ("old", "new")] == [["/bin/sh", "-c", "true"], ["/bin/sh", "-c", line]]


def test_every_run_reads_the_input_from_its_start(tmp_path):
    (tmp_path / "input").write_text("data\n")
    result = tally("compare", "cat", "cat", "-q", "--input", tmp_path / "input", "--show-output", "--runs", "2")
    assert (result.status, result.stdout, result.stderr) == (0, "", "data\n" * 4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["true", "false"], "false: the program exited with status 1"),
        (["true", "sh -c 'kill -9 $$'"], "killed by signal 9"),
        (["sleep 100", "no-such-program"], "no-such-program"),
        (["true", " "], "is empty"),
        (["true"], "usage"),
        (["true", "true", "--only-image", "nothing"], "select nothing"),
        (["sleep 100", "true", "--json", "/no/such/file"], "cannot write"),
        (["sleep 100", "true", "-o", "one"], "once for each"),
        (["sleep 100", "true", "--format", "pprof"], "for one whole profile"),
        (["true", "true", "--input", "/no/such/file"], "cannot read /no/such/file"),
    ],
)
def test_failures_are_errors(arguments, cause):
    assert cause in refusal("compare", *arguments, "--fail-above", "1%")


def test_merged_shards_sum(tmp_path):
    for turns in 10, 20:
        assert tally("count", "-o", tmp_path / f"{turns}", loop(turns)).status == 0
    report = as_json("merge", "-o", tmp_path / "all", tmp_path / "10", tmp_path / "20")
    assert report["totals"]["instructions"] == 24 + 44


def test_lli_names_the_functions_that_changed_apart_from_the_compiler(tmp_path):
    require("clang", "lli")
    for level in "O0", "O2":
        run(
            "clang",
            f"-{level}",
            "-c",
            "-emit-llvm",
            ROOT / "bench/workloads/sieve.c",
            "-o",
            tmp_path / f"{level}.bc",
            check=True,
        )
    commands = ["lli O0.bc 20000", "lli O2.bc 20000"]
    result = tally("compare", *commands, "-o", "O0", "-o", "O2", cwd=tmp_path)
    assert result.status == 0
    compiled, compiler = result.stdout.split("In the code that the JIT compiled:")[1].split("In the compiler")
    assert re.search(r"-[\d,]+ .*\[jit\] +\w+", compiled)
    assert "libLLVM" in compiler
    assert "libLLVM" not in compiled
    (main,) = as_json("annotate", tmp_path / "O2", "main", "--only-image", "[jit]")["functions"]
    assert sum(row["instructions"] for row in main["assembly"]) == main["instructions"]
    assert "ret" in [row["text"] for row in main["assembly"]]


def test_stat_interleaves_runs_and_tells_change_from_noise(tmp_path):
    commands = [f"echo a >> {tmp_path}/log", f"echo b >> {tmp_path}/log; sleep 0.2"]
    (diff,) = as_json("compare", "--stat", "--runs", "5", *commands)["comparisons"]
    assert (tmp_path / "log").read_text().split() == ["a", "b"] * 5
    assert diff["new"]["totals"]["wall-time"] >= 0.2e9
    assert diff["beyond_noise"]["wall-time"]


@pytest.mark.parametrize("option", ["--cache", "--calls", "--only-in=main", "--repeatable", "--seed=0"])
def test_stat_refuses_the_options_of_exact_counts(option):
    result = tally("compare", option, "--stat", "true", "true")
    assert result.status == 2
    assert f"{option.partition('=')[0]} is for exact counts" in result.stderr


@pytest.mark.parametrize("mistake", [["--sort", "intsructions"], ["--only-image", "nothing"]])
def test_a_mistake_in_the_view_does_not_lose_the_run(tmp_path, mistake):
    result = tally("count", "-o", tmp_path / "saved", *mistake, loop(100))
    assert result.status == 125
    assert re.search(r"204 +instructions.*\ntally: ", result.stderr, re.DOTALL)
    assert as_json("report", tmp_path / "saved")["totals"]["instructions"] == 204


def test_a_region_is_gated_by_itself():
    text = """#include <tally/region.h>
int main(void) {
    tally_begin("work");
    __asm__ volatile(".rept COUNT; nop; .endr");
    tally_end();
}
"""
    old, new = (build_text("region.c", text.replace("COUNT", count), "-O1") for count in ("100", "110"))
    (diff,) = as_json("compare", old, new, "--fail-above", "1%", status=1)["comparisons"]
    assert [(row["scope"], row["name"], row["new"] - row["old"]) for row in diff["gate"]["failures"]] == [
        ("region", "work", 10)
    ]
    assert [diff[side]["facts"]["mode"] for side in ("old", "new")] == ["repeatable"] * 2


def test_a_run_that_outgrows_its_contexts_says_so_in_a_fact(tmp_path):
    for contexts, fact in (3, "cut"), (100_000, None):
        tally("count", "-q", "--max-contexts", contexts, "-o", tmp_path / "p", "true", check=True)
        assert as_json("report", tmp_path / "p")["facts"].get("contexts") == fact
