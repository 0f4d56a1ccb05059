"""The real harnesses, on loops of a known length: two instructions for each turn, and a few for the harness's own."""

import os
import shutil
import sys

import pytest

from suite.projects import PROGRAMS, SUPPORT, assert_known, bench, require_file, with_json
from support import build, build_text, require

ONLY_ITS_PLUGIN = ("--env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", "--env", "PYTEST_PLUGINS=pytest_benchmark.plugin")


def google(*flags):
    require_file("/usr/include/benchmark/benchmark.h")
    return build(PROGRAMS / "google.cc", "-O2", "-g", SUPPORT, "-lbenchmark", "-pthread", *flags)


@pytest.fixture(scope="module")
def google_results(tmp_path_factory):
    saved = tmp_path_factory.mktemp("google") / "old.tally"
    return bench("-o", saved, "--", google()), saved


def test_google_benchmark(google_results):
    result, _ = google_results
    few = ("turns/100", "turns/1000000", "turns/200/iterations:70", "turns/300/min_time:2.000", "turns/500/repeats:3")
    assert_known(
        result, dict.fromkeys((*few, "turns/4000/threads:2", "turns/60000/repeats:1", "paused_1000", "batch_100"), 25)
    )
    assert_known(result, {"in_thread_1000000": 5000, "in_child_1000000": 5000, "in_pool_100000": 500})
    assert result.counts["turns/100 #2"] == result.counts["turns/100"]
    assert result["turns/200/iterations:70"]["iterations"] == 70
    assert {name for name, status in result.statuses.items() if status != "measured"} == {
        "broken_crash",
        "broken_error",
    }
    assert "no input" in result["broken_error"]["message"]


def test_a_change_moves_no_other_benchmark_and_is_traced_to_its_line(google_results):
    options = ("--fail-above", "1%", "--filter", "a*", "--filter", "changes", "--filter", "turns/100")
    result = bench("--baseline", google_results[1], *options, "--", google("-DCHANGED"))
    assert result.status == 1
    new = {"added/1": "new", "added/2": "new"}
    assert result.statuses == {**new, "turns/100": "same", "allocates": "same", "changes": "over limit"}
    lines = (PROGRAMS / "google.cc").read_text().splitlines()
    assert "the slower line" in lines[result["changes"]["own_lines"][0]["line"] - 1]


def test_the_number_of_iterations_can_be_given_and_is_kept(google_results, tmp_path):
    saved = tmp_path / "few.tally"
    assert (
        bench("--iterations", "7", "--filter", "turns/100", "-o", saved, "--", google())["turns/100"]["iterations"] == 7
    )
    assert bench("--baseline", saved, "--filter", "turns/100", "--", google())["turns/100"]["iterations"] == 7
    assert with_json("diff", saved, google_results[1], "--fail-above", "1%")["turns/100"]["passed"]


def test_catch2():
    require_file("/usr/include/catch2/catch.hpp")
    main = build(PROGRAMS / "catch2.cc", "-O0", "-c", name="main.o")
    result = bench("--", build(PROGRAMS / "catch2.cc", "-O2", "-DCASES", SUPPORT, main))
    case = 'odd, "name" [1] <&>'
    extras = {f"{case}/<first> 100": 10, f"{case}/part/set up 2000": 10, "clock/reads 30000": 200}
    assert (result.status, list(result.counts)) == (0, list(extras))
    assert_known(result, extras)


def test_go_through_go_test():
    require("go")
    result = bench("--", "go", "test", "-bench", ".", "./...", cwd=PROGRAMS / "go", timeout=200)
    few = ("BenchmarkReset100", "BenchmarkStopped1000", "BenchmarkParts/a+b/200", "BenchmarkParts/a+b/2000")
    extras = {**dict.fromkeys((*few, "inner/BenchmarkInItsFolder300"), 30), "BenchmarkParallel30000": 300}
    assert_known(result, extras)
    others = {name: status for name, status in result.statuses.items() if name not in extras}
    assert others == {"BenchmarkParts/broken": "failed", "BenchmarkSkipped": "skipped"}
    chosen = bench("--", "go", "test", "-bench=Parts/a/200$", cwd=PROGRAMS / "go")
    assert list(chosen.counts) == ["BenchmarkParts/a+b/200"]


def test_a_go_benchmark_keeps_the_seeds_of_its_maps_beside_a_new_one(tmp_path):
    require("go")
    (tmp_path / "go.mod").write_text("module maps\n")
    (tmp_path / "find_test.go").write_text("""package maps
    import "testing"
    var sink int
    func BenchmarkFind(b *testing.B) {
        table := map[int]int{}
        for i := 0; i < 50; i++ { table[i*77] = i }
        b.ResetTimer()
        for i := 0; i < b.N; i++ { for key := 0; key < 50*77; key += 77 { sink += table[key] } }
    }""")
    command = ("--iterations", "100", "--filter", "BenchmarkFind", "--", "go", "test", "-bench", ".")
    alone = bench(*command, cwd=tmp_path, timeout=200).counts
    (tmp_path / "other_test.go").write_text("""package maps
    import "testing"
    var other = func() map[int]int { m := map[int]int{}; for i := 0; i < 99; i++ { m[i] = i }; return m }()
    func BenchmarkOther(b *testing.B) { sink = len(other) }""")
    assert bench(*command, cwd=tmp_path, timeout=200).counts == pytest.approx(alone, rel=1e-4)


def test_a_python_benchmark_keeps_the_addresses_of_its_objects_beside_a_new_import(tmp_path):
    pytest.importorskip("pytest_benchmark")
    text = "def test_set(benchmark): benchmark(set, [object() for _ in range(100)])\n"
    counts = []
    for start in "", "import fractions\nTABLE = {i: str(i) for i in range(333)}\n":
        (tmp_path / "test_it.py").write_text(start + text)
        counts.append(bench(*ONLY_ITS_PLUGIN, "--", sys.executable, "-m", "pytest", cwd=tmp_path, timeout=200).counts)
    assert counts[0] == counts[1] != {}


def test_pytest_benchmark(tmp_path):
    pytest.importorskip("pytest_benchmark")
    library = build_text(
        "turns.c", '#include "loop.h"\nint turns(int n) { loop(n); return 0; }', "-O2", "-shared", SUPPORT
    )
    shutil.copy(PROGRAMS / "timed.py", tmp_path / "test_timed.py")
    result = bench(
        "--env", f"LIBRARY={library}", *ONLY_ITS_PLUGIN, "--", sys.executable, "-m", "pytest", cwd=tmp_path, timeout=200
    )
    counts = {name.removeprefix("test_timed.py::"): count for name, count in result.counts.items()}
    assert list(counts) == ["test_turns[1000]", "test_turns[3000]", "test_pedantic", "test_skipped"]
    assert counts["test_turns[3000]"] - counts["test_turns[1000]"] == pytest.approx(4000, abs=10)
    assert 0 < counts["test_turns[1000]"] - 2000 < 4000
    assert 0 < counts["test_pedantic"] - 200000 < 6000
    assert (result.status, result["test_timed.py::test_skipped"]["status"]) == (0, "skipped")
    assert not os.path.exists(tmp_path / ".benchmarks")


@pytest.mark.parametrize(("folder", "status"), [("project/src", "over limit"), ("site-packages", "no baseline")])
def test_an_installed_python_project_does_not_stand_for_both_versions(project, tmp_path, folder, status):
    pytest.importorskip("pytest_benchmark")
    project.write("test_it.py", "import app\ndef test_work(benchmark): benchmark(app.work)\n")
    project.write("src/app/__init__.py", "def work():\n    sum(range(100))\n")
    project.commit()
    project.write("src/app/__init__.py", "def work():\n    sum(range(100))\n    sum(range(900))\n")
    shutil.copytree(project.folder / "src", tmp_path / "site-packages")
    project.write("../home/sitecustomize.py", f"import sys; sys.path.append({str(tmp_path / folder)!r})")
    options = ("--against", "main", "--fail-above", "1%", "--env", f"PYTHONPATH={tmp_path}/home", *ONLY_ITS_PLUGIN)
    result = project.bench(*options, "--", sys.executable, "-m", "pytest", timeout=300)
    assert result.statuses == {"test_it.py::test_work": status}
    if status == "over limit":
        first = result["test_it.py::test_work"]["own_lines"][0]
        assert (first["file"], first["line"]) == (str(project.folder.resolve() / "src/app/__init__.py"), 3)
