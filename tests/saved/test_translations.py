"""Saved translations change nothing but the time that a run takes."""

import json
import os
import shutil
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import BUILD, FREESTANDING, TALLY, build_text, count, require, run, tally

CHECKED = {"TALLY_ENGINE": BUILD / "checked/tally-engine"}
TURNS = 1000

# Enough distinct blocks that a first run always saves them.
CHAIN = """
    .globl {name}
    .type {name}, @function
{name}:
    .rept 2000
    jmp 1f
1:
    .endr
    {body}
    ret
    .size {name}, . - {name}
    .section .note.GNU-stack, "", @progbits
"""

FIXED = """
    .globl _start
_start:
    .rept 2000
    jmp 1f
1:
    .endr
    mov $1000, %ecx
2:  dec %ecx
    jnz 2b
    mov $60, %eax
    xor %edi, %edi
    syscall
"""
FIXED_INSTRUCTIONS = 2000 + 1 + 2 * TURNS + 3

LOADER = """
#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        int (*work)(void) = dlsym(dlopen(argv[i], RTLD_NOW), "work"), sum = 0;
        for (int turn = 0; turn < 1000; turn++) sum += work();
        printf("%d\\n", sum);
    }
}
"""


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def counted_with(store, *command, env=(), **options):
    return count(*command, env={**CHECKED, "TALLY_TRANSLATIONS": store, **dict(env)}, **options)


def entries(store):
    return sorted(store.glob("*.tally"))


def fixed_program():
    return build_text("fixed.S", FIXED, *FREESTANDING)


def library(body):
    flags = ["-shared", "-Wl,--build-id=0x1234567890abcdef"]
    return build_text("work.S", CHAIN.format(name="work", body=body), *flags, name="libwork.so")


def is_loaded(store, *command):
    """Whether a run maps an entry, as /proc tells a process that looks from outside."""
    shown = counted_with(store, "sh", "-c", "cat /proc/$$/maps; :", *command).stdout
    return str(store) in shown


def figures(counted):
    rows = {(row["image"], row["name"]): row for row in counted.report["functions"]}
    return counted.outcome, counted.totals, rows, counted.report.get("regions")


def test_a_second_run_uses_what_the_first_has_left(store):
    assert not is_loaded(store)
    assert is_loaded(store)
    assert stat.S_IMODE(store.stat().st_mode) == 0o700
    assert {stat.S_IMODE(entry.stat().st_mode) for entry in entries(store)} == {0o600}


@pytest.mark.parametrize(
    "options", [[], ["--calls"], ["--cache"], ["--only-in", "*strftime*"]], ids=lambda words: " ".join(words) or "plain"
)
def test_counts_are_the_same_off_empty_and_warm(store, options):
    command = ["perl", "-MPOSIX", "-e", "print join(' ', sort map { strftime('%d', gmtime $_ ** 3) } 1 .. 500)"]
    runs = [counted_with(place, *command, options=["--repeatable", *options]) for place in ("off", store, store, store)]
    assert entries(store)
    assert all(figures(later) == figures(runs[0]) for later in runs[1:])


def test_many_processes_sum_to_their_known_counts(store, tmp_path):
    program, profile = fixed_program(), tmp_path / "profile"
    for _ in range(2):
        script = f"for i in $(seq 30); do {program}; done"
        counted = counted_with(store, "sh", "-c", script, options=["-o", profile])
        rows = [row for row in counted.report["functions"] if row["image"] == "fixed"]
        assert sum(row["instructions"] for row in rows) == 30 * FIXED_INSTRUCTIONS
        by_mnemonic = json.loads(tally("report", profile, "--by", "mnemonic", "--json", "-").stdout)
        assert by_mnemonic["totals"] == counted.totals


def test_a_library_that_is_rebuilt_in_place_runs_its_new_code(store, tmp_path):
    loader, path = build_text("loader.c", LOADER), tmp_path / "libwork.so"
    old, new = library("mov $1, %eax; .byte 0x66, 0x90"), library("mov $2, %eax; nop; nop")
    assert old.stat().st_size == new.stat().st_size
    for version, result, length in [(old, 1, 2003), (old, 1, 2003), (new, 2, 2004), (new, 2, 2004), (old, 1, 2003)]:
        with open(path, "r+b" if path.exists() else "wb") as file:
            file.write(version.read_bytes())
        os.utime(path, ns=(10**18, 10**18))
        counted = counted_with(store, loader, path)
        assert counted.stdout == f"{result * TURNS}\n"
        assert counted.function("work")["instructions"] == length * TURNS


def test_libraries_may_change_places(store, tmp_path):
    loader = build_text("loader.c", LOADER)
    one = shutil.copy(library("mov $1, %eax"), tmp_path / "one.so")
    two = shutil.copy(library("xor %eax, %eax; inc %eax; inc %eax"), tmp_path / "two.so")
    for order in ([one, two], [two, one], [two], [], [one, two], [one]):
        counted = counted_with(store, loader, *order)
        assert counted.stdout == "".join("1000\n" if path == one else "2000\n" for path in order)
        costs = {row["image"]: row["instructions"] for row in counted.report["functions"] if row["name"] == "work"}
        assert costs == {path.name: (2002 if path == one else 2004) * TURNS for path in order}


def test_a_program_that_is_rebuilt_in_place_runs_its_new_code(store, tmp_path):
    path = shutil.copy(fixed_program(), tmp_path / "program")
    assert counted_with(store, path).totals["instructions"] == FIXED_INSTRUCTIONS
    path.write_bytes(build_text("fixed.S", FIXED.replace("$1000", "$2000"), *FREESTANDING).read_bytes())
    assert counted_with(store, path).totals["instructions"] == FIXED_INSTRUCTIONS + 2 * TURNS


def flip(data, place):
    return data[:place] + bytes([data[place] ^ 0xFF]) + data[place + 1 :]


DAMAGES = {
    "empty": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "header": lambda data: flip(data, 30),
    "middle": lambda data: flip(data, len(data) // 2),
    "zeros": lambda data: data[:4096] + bytes(len(data) - 4096),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_entry_is_replaced(store, damage):
    counted_with(store, fixed_program())
    (entry,) = entries(store)
    entry.write_bytes(damaged := DAMAGES[damage](entry.read_bytes()))
    assert counted_with(store, fixed_program()).totals["instructions"] == FIXED_INSTRUCTIONS
    assert entry.read_bytes() != damaged


def test_what_others_can_write_is_not_used(store):
    assert not is_loaded(store)
    store.chmod(0o770)
    assert not is_loaded(store)
    assert "others can write" in tally("doctor", env={"TALLY_TRANSLATIONS": store}).stdout
    store.chmod(0o700)
    for entry in entries(store):
        entry.chmod(0o606)
    assert not is_loaded(store)


def test_a_confined_process_leaves_nothing_in_the_store(store):
    require("setpriv")
    counted_with(store, "setpriv", "--no-new-privs", "true")
    before = entries(store)
    counted = counted_with(store, "setpriv", "--no-new-privs", fixed_program())
    assert counted.status == 0
    assert entries(store) == before


def test_a_store_that_cannot_be_written_does_no_harm(store, tmp_path):
    (tmp_path / "file").touch()
    for env in (
        {"TALLY_TRANSLATIONS": tmp_path / "file/store"},
        {"TALLY_TRANSLATIONS": "", "HOME": "", "XDG_CACHE_HOME": ""},
    ):
        counted = count(fixed_program(), env=env)
        assert (counted.totals["instructions"], counted.stderr) == (FIXED_INSTRUCTIONS, "")
    full = f'ulimit -S -f 8; exec "{TALLY}" count --json - -q -- "{fixed_program()}"'
    result = run("bash", "-c", full, env={"TALLY_TRANSLATIONS": store}, check=True)
    assert json.loads(result.stdout)["totals"]["instructions"] == FIXED_INSTRUCTIONS
    assert list(store.iterdir()) == []


def test_many_tallys_share_one_store(store):
    program = fixed_program()
    with ThreadPoolExecutor(8) as pool:
        totals = pool.map(lambda _: counted_with(store, program).totals["instructions"], range(16))
        assert set(totals) == {FIXED_INSTRUCTIONS}
    assert len([file for file in store.iterdir() if not file.is_symlink()]) == 1


def test_the_oldest_entries_make_room_and_other_files_stay(store, tmp_path):
    store.mkdir(0o700)
    for name, days, size in [("0" * 16 + ".tally", 3, 2 << 20), ("1" * 16 + ".tally", 2, 2 << 20),
                             ("2" * 16 + ".tally.77", 1, 1), ("notes.tally", 99, 1)]:  # fmt: skip
        (store / name).write_bytes(bytes(size))
        os.utime(store / name, (time.time() - days * 86400,) * 2)
    env = {"TALLY_TRANSLATIONS": store, "TALLY_TRANSLATIONS_MIB": 4}
    count(fixed_program(), env=env)
    left = {path.name for path in store.iterdir()}
    assert len(left) == 3
    assert left >= {"1" * 16 + ".tally", "notes.tally"}
    checks = json.loads(tally("doctor", "--json", "-", env=env).stdout)["checks"]
    size = sum(path.stat().st_size for path in store.iterdir() if path.name != "notes.tally")
    (finding,) = [check["finding"] for check in checks if check["name"] == "saved translations"]
    assert finding == f"{size / 2**20:.1f} of 4 MiB in {store}"


def test_a_bad_limit_is_an_error():
    result = tally("count", "--", "true", env={"TALLY_TRANSLATIONS_MIB": "1G"})
    assert result.status == 125
    assert "TALLY_TRANSLATIONS_MIB must be a whole number" in result.stderr


def test_a_profile_does_not_grow_with_the_runs_of_one_program(store, tmp_path):
    sizes = []
    for runs in (10, 100):
        script = f"for i in $(seq {runs}); do /bin/true; done"
        counted_with(store, "sh", "-c", script, options=["-o", tmp_path / "profile"])
        sizes.append((tmp_path / "profile").stat().st_size)
    assert sizes[1] < sizes[0] + 90 * 500


def test_own_maps_are_the_same_off_and_warm(store):
    def shapes(place):
        lines = counted_with(place, "perl", "-MPOSIX", "-pe", "", "/proc/self/maps").stdout.splitlines()
        return sorted(line.split()[5] for line in lines if len(line.split()) > 5)

    bare = run("perl", "-MPOSIX", "-pe", "", "/proc/self/maps").stdout
    expected = sorted(line.split()[5] for line in bare.splitlines() if len(line.split()) > 5 and "[heap]" not in line)
    for place in ("off", store, store):
        assert [name for name in shapes(place) if name != "[heap]"] == expected


def test_own_maps_are_current_when_read_again(store):
    script = """
import mmap, os, sys
fd = os.open("/proc/self/maps", os.O_RDONLY)
def has_it(): return sys.argv[1].encode() in os.pread(fd, 1 << 20, 0)
before = has_it()
with open(sys.argv[1]) as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ):
    print(before, has_it())
print(has_it())
"""
    assert counted_with(store, "/usr/bin/python3", "-c", script, __file__).stdout.split() == ["False", "True", "False"]


def test_a_program_with_two_segments_of_code_is_saved(store):
    far = FIXED.replace("    mov $1000", '    jmp 3f\n    .section .far, "ax"\n3:  mov $1000')
    program = build_text("far.S", far, *FREESTANDING, "-Wl,--section-start=.far=0x2000000")
    assert counted_with(store, program).totals["instructions"] == FIXED_INSTRUCTIONS + 1
    (entry,) = entries(store)
    first = entry.read_bytes()
    assert counted_with(store, program).totals["instructions"] == FIXED_INSTRUCTIONS + 1
    assert entry.read_bytes() == first


def test_an_entry_that_was_found_whole_is_checked_again_once_it_changes(store):
    program = fixed_program()
    counted_with(store, program)
    (entry,) = entries(store)
    time.sleep(0.05)
    counted_with(store, program)
    times = entry.stat()
    with entry.open("r+b") as file:
        file.seek(4096)
        file.write(bytes([0xCC]) * (times.st_size - 8192))
    os.utime(entry, ns=(times.st_atime_ns, times.st_mtime_ns))
    time.sleep(0.05)
    assert counted_with(store, program).totals["instructions"] == FIXED_INSTRUCTIONS


def test_repeatable_runs_and_comparisons_use_the_store(store):
    program = fixed_program()
    for command in (["count", "--repeatable", "--", program], ["compare", program, program]):
        tally(*command, env={"TALLY_TRANSLATIONS": store})
        first = {entry: entry.stat().st_ino for entry in entries(store)}
        tally(*command, env={"TALLY_TRANSLATIONS": store})
        assert first.keys() == set(entries(store))
        assert first
