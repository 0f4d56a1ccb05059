"""The engine's layers: a tool comes and goes with its folder and its row, and the lint finds what breaks the order."""

import re
import shutil

import pytest

from support import BUILD, ROOT, build_text, count, run

ENGINE = ROOT / "src/engine"
ROWS = re.findall(r"^TOOL\((\w+)\)$", (ENGINE / "tools/list.h").read_text(), re.M)
OBJECTS = BUILD / "src/engine/CMakeFiles/checked-engine.dir"
FLAGS = ["-D_GNU_SOURCE", "-DENGINE_CHECKED=1", "-mgeneral-regs-only", "-fno-stack-protector", "-fPIE", "-pie"]

OPENS_FIVE_MISSING_FILES = """
#include <fcntl.h>
int main(void) {
    for (int i = 0; i < 5; i++) {
        open("/no/such/file", O_RDONLY);
    }
    return open("/", O_RDONLY) < 0;
}
"""


def engine_with(rows, folder, *sources):
    """Links an engine that has those tools, and none of the other tools' code."""
    (folder / "engine/tools").mkdir(parents=True)
    (folder / "engine/tools/list.h").write_text("".join(f"TOOL({row})\n" for row in rows))
    left_out = [ENGINE / "tools" / row for row in ROWS if row not in rows]
    kept = [path for path in ENGINE.glob("*/**/*.[cS]") if path.parent not in left_out]
    objects = [path for source in kept if (path := OBJECTS / f"{source.relative_to(ENGINE)}.o").exists()]
    engine = folder / "tally-engine"
    includes = [f"-I{folder}", f"-I{ROOT}/src"]
    run("cc", *FLAGS, *includes, ENGINE / "main.c", *sources, *objects, "-static-pie", "-o", engine, check=True)
    return engine


@pytest.fixture(scope="module")
def program():
    return build_text("opens.c", OPENS_FIVE_MISSING_FILES, "-static")


def test_every_tool_has_a_row():
    assert sorted(ROWS) == sorted(path.name for path in (ENGINE / "tools").iterdir() if path.is_dir())


@pytest.mark.parametrize("rows", [[], *([row for row in ROWS if row != gone] for gone in ROWS)], ids=["all", *ROWS])
def test_the_engine_works_without(rows, program, tmp_path):
    counted = count(program, env={"TALLY_ENGINE": engine_with(rows, tmp_path)})
    in_main = next(row for row in counted.report["functions"] if row["name"] == "main")
    assert (counted.status, in_main["calls"]) == (0, 6)


def test_the_tool_in_the_docs(program, tmp_path):
    source = tmp_path / "failed_opens.c"
    source.write_text(re.search(r"```c\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)[1])
    env = {"TALLY_ENGINE": engine_with([*ROWS, "failed_opens"], tmp_path, source)}
    assert "failed_opens" not in count(program, env=env).report["totals"]
    report = count("sh", "-c", f"exec {program}", options=["--cache"], env=env | {"TALLY_TOOLS": "failed_opens"}).report
    assert sum(row["failed_opens"] for row in report["functions"] if row["image"] == program.name) == 5


def test_a_tool_that_the_engine_lacks_is_an_error():
    result = run(BUILD / "tally", "count", "true", env={"TALLY_TOOLS": "nonesuch"})
    assert (result.status, "no tool" in result.stderr, "nonesuch" in result.stderr) == (125, True, True)


@pytest.mark.parametrize(
    ("path", "line", "fault"),
    [
        ("engine/jit/block.c", '#include "engine/linux/maps.h"', "may not include"),
        ("report/gate.c", '#include "engine/arch/x86_64/cpu.h"', "may not include"),
        ("engine/tools/calls/calls.c", '#include "engine/tools/cache/lru.h"', "may not include"),
        ("collect/launch.c", '#include "engine/runtime/map.h"', "may not include"),
        ("engine/runtime/array.h", '#include "engine/runtime/map.h"', "include each other"),
        ("engine/core/log.c", "r[RSP] = 0;", "names a register"),
        ("engine/core/log.c", "*at = 0xc3;", "machine code"),
        ("engine/jit/link.c", "size / 4096", "page size"),
        ("engine/linux/files.c", "sys(SYS_open, path);", "system call"),
    ],
)
def test_the_lint_finds(path, line, fault, tmp_path):
    source = shutil.copytree(ROOT / "src", tmp_path / "src")
    with open(source / path, "a") as file:
        file.write(line + "\n")
    result = run(ROOT / "scripts/check-layers", source)
    assert (result.status, len(result.stderr.splitlines()), fault in result.stderr) == (1, 1, True)
