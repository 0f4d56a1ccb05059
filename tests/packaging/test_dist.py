"""The archive of `make dist`, and the wheel, need nothing from the host."""

import json
import os
import re
import shutil
import struct
import sys

import pytest

from support import BUILD, ROOT, TALLY, build_text, require, run, tally

NOBODY = 65534
# One instruction, then two in each turn, then three to exit.
LOOP = """
    .globl _start
    .type _start, @function
_start:
    mov $1000, %ecx
1:  dec %ecx
    jnz 1b
    mov $60, %eax
    xor %edi, %edi
    syscall
    .size _start, . - _start
"""
INSTRUCTIONS = 1 + 2 * 1000 + 3


def loop():
    return build_text("loop.s", LOOP, "-static", "-nostdlib")


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    require("dpkg-source")
    folder = tmp_path_factory.mktemp("dist")
    # Linking again must not touch what other tests are using, nor run twice at once.
    run("flock", BUILD / "packaging", "cmake", "--build", BUILD, "--target", "dist", check=True, timeout=600)
    version = tally("--version").stdout.split()[1]
    name = f"tally-{version}-linux-{os.uname().machine}"
    run("flock", BUILD / "packaging", "tar", "xzf", BUILD / f"{name}.tar.gz", "-C", folder, check=True)
    assert [path.name for path in folder.iterdir()] == [name]
    return folder / name


def confine(root, *command):
    """Runs a command as a user who is not root, with nothing outside `root`, not even /proc."""
    if os.geteuid() == 0:
        return run("chroot", f"--userspec={NOBODY}:{NOBODY}", root, *command, check=True)
    if run("unshare", "--user", "true").status != 0:
        pytest.skip("changing the root needs root or user namespaces")
    return run("unshare", "--user", f"--root={root}", *command, check=True)


def test_it_counts_saves_and_reports_in_an_empty_root(tree, tmp_path):
    root = shutil.copytree(tree, tmp_path / "root", symlinks=True)
    root.chmod(0o777)
    shutil.copy(loop(), root / "loop")
    counted = confine(root, "/bin/tally", "count", "-o", "/saved", "--html", "/page", "/loop")
    assert f"{INSTRUCTIONS:,}" in counted.stderr
    report = json.loads(confine(root, "/bin/tally", "report", "--json", "-", "/saved").stdout)
    assert report["complete"]
    assert [(row["name"], row["instructions"]) for row in report["functions"]] == [("_start", INSTRUCTIONS)]
    assert "jnz" in confine(root, "/bin/tally", "annotate", "/saved").stdout


def test_it_follows_children_that_use_the_hosts_libraries(tree):
    result = run(tree / "bin/tally", "count", "-q", "--json", "-", "sh", "-c", f"{loop()}; {loop()}; :", check=True)
    assert [row["instructions"] for row in json.loads(result.stdout)["functions"] if row["name"] == "_start"].count(
        2 * INSTRUCTIONS
    ) == 1


def test_benchmarks_get_the_steady_heap(tree, tmp_path):
    saved = tmp_path / "results"
    program = build_text("block.c", "#include <stdlib.h>\nint main(void) { free(malloc(1)); }", "-fno-builtin")
    run(tree / "bin/tally", "bench", "--heap", "steady", "-o", saved, "--", program, check=True)
    report = json.loads(run(tree / "bin/tally", "report", "--benchmark", program, "--json", "-", saved).stdout)
    assert ("tally-heap.so", "malloc") in [(row["image"], row["name"]) for row in report["functions"]]


def check_steady_heap(command):
    """A benchmark costs the same after other allocations, and as much as with the tally that was built."""
    text = """
    #include <stdlib.h>
    #include <tally/region.h>
    int main(int count, char **words) {
        for (int i = 0; count > 1 && i < 99; i++) free(malloc(i * 8));
        tally_begin("allocate");
        for (int i = 0; i < 99; i++) if (!malloc(i * 8)) return 1;
        tally_end();
    }"""
    program = build_text("allocate.c", text, "-O1", "-fno-builtin", "-Wl,-z,now", f"-I{ROOT}/include")
    results = [
        run(each, "bench", "-q", "--json", "-", "--", program, *words, check=True)
        for each, words in [(command, []), (command, ["more"]), (TALLY, [])]
    ]
    assert len({json.loads(result.stdout)["benchmarks"][0]["instructions"] for result in results}) == 1


def test_it_has_the_steady_heap_wherever_it_lies(tree, tmp_path):
    check_steady_heap(shutil.copytree(tree, tmp_path / "my tools: new", symlinks=True) / "bin/tally")


def test_libraries_that_are_opened_on_demand_are_built_in(tree):
    assert run(tree / "bin/tally", "stat", "--list").outcome == tally("stat", "--list").outcome
    require("aarch64-linux-gnu-gcc")
    source = "int op_a(int x) { return x + 1; } int op_b(int x) { return x * x; } int main(void) {}"
    source += " int (*table[])(int) = {op_a, op_b};"
    program = build_text("arm.c", source, "-O2", "-g", compiler="aarch64-linux-gnu-gcc")
    assert "mul" in run(tree / "bin/tally", "handlers", "--table", "table", program, check=True).stdout


def test_it_has_the_licences_of_what_it_links(tree):
    folder = tree / "share/doc/tally/licences"
    sources = set(re.findall(r" (\S+)=\d", (folder / "README").read_text()))
    assert sources >= {"glibc", "elfutils", "libiberty", "sqlite3", "zydis", "libpfm4", "libstb", "xxhash", "zlib"}
    assert "MIT" in (folder / "libzydis-dev").read_text() or "Expat" in (folder / "libzydis-dev").read_text()
    assert "LESSER GENERAL PUBLIC LICENSE" in (folder / "LGPL-2.1").read_text()


def has_interpreter(path):
    elf, interpreter = path.read_bytes(), 3
    (start,), (size, count) = struct.unpack_from("<Q", elf, 32), struct.unpack_from("<HH", elf, 54)
    return any(struct.unpack_from("<I", elf, start + i * size) == (interpreter,) for i in range(count))


def test_pip_installs_the_command(tree, tmp_path):
    source = shutil.copytree(ROOT / "python", tmp_path / "source", ignore=shutil.ignore_patterns("build", "*.egg-info"))
    pip = [sys.executable, "-m", "pip", "--no-cache-dir"]
    options = ["--no-index", "--no-build-isolation", "--wheel-dir", tmp_path]
    run(*pip, "wheel", *options, source, env={"TALLY_TREE": tree, "CFLAGS": "-O0"}, check=True, timeout=180)
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv", check=True)
    python = tmp_path / "venv/bin/python"
    run(*pip, "--python", python, "install", "--no-index", *tmp_path.glob("*.whl"), check=True)
    assert not has_interpreter(tmp_path / "venv/bin/tally")
    script = "import tally\nwith tally.region('inside'): pass"
    result = run(tmp_path / "venv/bin/tally", "count", "-q", "--json", "-", python, "-c", script, check=True)
    assert [row["name"] for row in json.loads(result.stdout)["regions"]] == ["inside"]
    check_steady_heap(tmp_path / "venv/bin/tally")
