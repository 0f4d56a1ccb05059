"""Two versions of a suite, with each benchmark gated by itself."""

import os

from suite.projects import HERE, SUPPORT
from support import FREESTANDING


def test_a_small_benchmark_fails_beside_a_large_one(project):
    project.suite(large=1000000, small=1000, same=1000)
    project.bench("-o", "old.tally")
    project.suite(large=1000001, small=1100, same=1000)
    project.bench("-o", "new.tally")
    result = project.json("diff", "old.tally", "new.tally", "--fail-above", "1%")
    assert result.status == 1
    assert result.statuses == {"large": "changed", "small": "over limit", "same": "same"}
    assert result["small"]["change"]["instructions"] == 200
    assert project.tally("diff", "old.tally", "new.tally", "--fail-above", "+200").status == 0
    assert project.tally("diff", "old.tally", "new.tally", "--fail-above", "+199").status == 1
    assert "+200" in project.tally("diff", "old.tally", "new.tally", "--benchmark", "small", check=True).stdout


def test_a_benchmarks_own_limit_comes_first(project):
    project.suite(loose=1000, strict=1000)
    project.commit()
    project.suite("limits: 1%\nlimits_for: {loose: 20%}", loose=1100, strict=1100)
    assert project.bench("--against", "main").statuses == {"loose": "changed", "strict": "over limit"}


def test_a_limit_on_cycles_turns_their_model_on(project):
    project.suite(one=10000)
    project.commit()
    project.suite("limits: {estimated_cycles: 5%}", one=20000)
    for options, has_causes in ([], True), (["--cache"], False):
        report = project.bench("--against", "main", *options).report
        failures = report["gate"]["failures"]
        assert [(failure["name"], failure["event"]) for failure in failures] == [("one", "estimated_cycles")]
        assert ("% from " in (report["benchmarks"][0]["message"] or "")) == has_causes


def test_new_passes_and_gone_or_broken_fails_until_accepted(project):
    project.suite(kept=10, gone=10, broken=10)
    project.commit()
    project.suite(kept=10, added=10, broken="false")
    result = project.bench("--against", "main")
    assert result.statuses == {"kept": "same", "added": "new", "broken": "failed", "gone": "vanished"}
    assert (result.status, result.column("passed")) == (
        1,
        {"kept": True, "added": True, "broken": False, "gone": False},
    )
    assert project.bench("--against", "main", "--accept", "broken").status == 1
    project.suite("limits: 1%\naccept: [gone]", kept=10, added=10, broken="false")
    assert project.bench("--against", "main", "--accept", "broken").status == 0


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in folder.rglob("*")}


def test_against_builds_both_elsewhere_and_names_the_line(project):
    source = (HERE / "programs/turns.c").read_text()
    project.write("app.c", source)
    project.write(".gitignore", "app\n")
    project.suite(f"limits: 1%\nbuild: cc -O2 -g {SUPPORT} {' '.join(FREESTANDING)} app.c -o app", app="./app 1000")
    project.commit()
    assert project.bench("--against", "main").statuses == {"app": "same"}
    project.write("app.c", source.replace("loop(turns);", "loop(turns * 2);"))
    before = snapshot(project.folder)
    result = project.bench("--against", "main")
    assert snapshot(project.folder) == before
    assert result.status == 1
    line = source[: source.index("loop(turns);")].count("\n") + 1
    culprit = result["app"]["own_lines"][0]
    assert (os.path.basename(culprit["file"]), culprit["line"]) in {("app.c", line), ("loop.h", 8)}
    assert culprit["change"] >= 2000


def test_a_report_says_how_to_get_a_verdict_and_the_line_that_calls_a_library(project):
    source = "#include <string.h>\nchar text[1 << 16];\nint main(void) { return !!memchr(text, 1, SIZE); }\n"
    project.write(".gitignore", "app\n")
    project.write("app.c", source.replace("SIZE", "100"))
    project.suite("build: cc -g app.c -o app", app="./app")
    project.commit()
    project.write("app.c", source.replace("SIZE", "sizeof text"))

    def report(*options):
        return project.tally("bench", "--against", "main", *options).stdout

    assert "without a limit" in report()
    assert "add --calls" in report("--fail-above", "+100")
    followed = report("--fail-above", "+100", "--calls")
    assert "app.c:3" in followed and "add --calls" not in followed and "without a limit" not in followed


def test_against_never_compares_a_program_with_itself(project):
    """git ignores it and nothing builds it, so neither copy has one."""
    project.write(".gitignore", "turns\n")
    project.commit()
    for program in ("./turns", project.folder / "turns"):
        result = project.bench("--against", "main", "--fail-above", "1%", "--", program, "10")
        assert result.status == 1
        assert "--build" in result.report["benchmarks"][0]["message"]


def test_a_build_that_fails_and_an_unknown_revision_are_errors(project):
    project.suite("build: exit 3", one=10)
    project.commit()
    assert "the build failed" in project.bench("--against", "main").stderr
    result = project.bench("--against", "mian")
    assert (result.status, "'mian' is not a commit" in result.stderr) == (2, True)


def test_a_build_folder_outside_the_tree_is_not_taken_for_up_to_date(project, tmp_path):
    project.write("Makefile", f"{tmp_path}/built: turns.txt\n\tcp $< $@\n")
    project.write("turns.txt", "1000")
    project.suite("build: make && sleep 0.02\nlimits: 1%", app=f"xargs -a {tmp_path}/built ./turns")
    project.commit()
    project.write("turns.txt", "90000")
    assert project.bench("--against", "main").statuses == {"app": "over limit"}
