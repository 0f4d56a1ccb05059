"""`tally history`: results by commit, their steps and creep, and the commit behind a step."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from suite.projects import HERE, with_json
from support import run


def record(project, message="A change", *options, **commands):
    project.write(".gitignore", "*.tally\n.tally-history\n")
    project.suite(**commands)
    commit = project.commit(message)
    project.tally("bench", "-o", "new.tally", *options, check=True)
    project.tally("history", "add", "new.tally", check=True)
    return commit


def changes(result, name):
    return [point["change"] for point in result[name]["points"]]


def test_creep_is_flagged_and_an_accepted_step_is_not_creep(project):
    commits = [
        record(project, f"<b>{i}</b>", creeps=10000 + 60 * i, steps=10000 + 5000 * (i > 1), flat=10000)
        for i in range(5)
    ]
    result = project.json("history", "--html", "page.html")
    assert [commit["commit"] for commit in result.report["commits"]] == commits
    assert changes(result, "creeps") == [None, 120, 120, 120, 120]
    assert (result["creeps"]["creep"]["since"], result["creeps"]["creep"]["change"]) == (commits[0], 480)
    assert (result["steps"]["creep"], result["flat"]["creep"]) == (None, None)
    assert [point["step"] for point in result["steps"]["points"]] == [False, False, True, False, False]
    assert [project.tally("history", "--fail-above", limit).status for limit in ("2%", "3%")] == [1, 0]
    assert project.tally("history", "--fail-above", "1%", "--last", "2").status == 0
    assert f"creeps: creep of +2.4% since {commits[0][:10]}" in project.tally("history", check=True).stdout
    assert "<b>2</b>" in project.tally("history", "steps", check=True).stdout
    page = (project.folder / "page.html").read_text()
    assert (page.count("<svg"), "<b>" in page, "src=" in page) == (3, False, False)


def test_other_settings_are_marked_and_never_compared(project):
    record(project, one=1000)
    record(project, "A change", "--cpu", "v2", one=2000)
    result = project.json("history")
    assert (changes(result, "one"), result["one"]["points"][1]["other_settings"]) == ([None, None], "cpu")
    assert "other cpu" in project.tally("history").stdout


def test_another_compiler_is_marked(project):
    project.write("app.c", "int main(void) {}")
    for compiler in ("gcc", "clang"):
        record(project, head=f"build: {compiler} app.c -o app.tally", app="./app.tally")
    assert project.json("history")["app"]["points"][1]["other_settings"] == "compiler"


def test_other_branches_are_left_out_and_the_last_record_of_a_commit_counts(project):
    first = record(project, one=1000)
    project.git("checkout", "--quiet", "-b", "side")
    side = record(project, one=3000)
    project.git("checkout", "--quiet", "main")
    assert [commit["commit"] for commit in project.json("history").report["commits"]] == [first]
    project.tally("history", "add", "new.tally", "--commit", "main", check=True)
    (point,) = project.json("history")["one"]["points"]
    assert point["instructions"] > 6000
    elsewhere = with_json("history", "--store", project.folder / ".tally-history", cwd=project.folder.parent)
    assert {commit["commit"] for commit in elsewhere.report["commits"]} == {first, side}


def test_uncommitted_changes_are_not_kept_as_the_commit(project):
    record(project, one=1000)
    project.suite(one=2000)
    project.tally("bench", "-o", "new.tally", check=True)
    assert "uncommitted changes" in project.tally("history", "add", "new.tally").stderr


@pytest.mark.stress
def test_jobs_that_add_at_once_lose_nothing(project):
    record(project, one=1000)
    commits = [project.commit() for _ in range(12)]
    with ThreadPoolExecutor(len(commits)) as pool:
        list(pool.map(lambda c: project.tally("history", "add", "new.tally", "--commit", c, check=True), commits))
    assert [point["commit"] for point in project.json("history")["one"]["points"]][1:] == commits


def test_a_damaged_record_costs_no_other(project):
    record(project, one=1000)
    commit = record(project, one=1000)
    (damaged,) = (project.folder / ".tally-history").glob(f"*{commit}*")
    damaged.write_text(damaged.read_text()[:-10])
    result = project.json("history")
    assert (len(result["one"]["points"]), damaged.name in result.report["warnings"][0]) == (1, True)


def test_a_history_of_format_1_opens(tmp_path):
    result = with_json("history", "--store", shutil.copytree(HERE / "format-1", tmp_path / "store"), cwd=tmp_path)
    assert [point["instructions"] for point in result["a\tname"]["points"]] == [123.45]
    assert result["a\tname"]["limit"] == "5%"


def test_bisect_finds_the_commit_and_passes_over_one_that_does_not_build(project):
    record(project, one=1000, other=10)
    commits = []
    for i in range(7):
        project.suite("build: exit 1" if i == 3 else "", one=1000 + i + 500 * (i >= 5), other=10)
        commits.append(project.commit(f"Number {i}"))
    record(project, one=1510, other=10)
    result = project.json("history", "bisect", "one")
    assert (result.report["old"]["commit"], result.report["new"]["commit"]) == (commits[4], commits[5])
    assert result["one"]["change"]["instructions"] == 1002
    assert "Number 5" in project.tally("history", "bisect", "one", "--between", "HEAD~3..", check=True).stdout
    assert "no step" in project.tally("history", "bisect", "other").stderr
    assert run("git", "status", "--porcelain", cwd=project.folder).stdout == ""


def test_bisect_explains_the_step_in_its_own_event_whatever_the_suite_limits(project):
    for turns in (1000, 1500):
        project.suite("limits: {branches: 1%}", one=turns)
        project.commit()
    result = project.json("history", "bisect", "one", "--between", "HEAD~1..")
    assert sum(row["change"] for row in result["one"]["functions"]) == 2 * 500


def test_exports(project):
    record(project, one=1000, **{"'t\"wo'": 2000})
    counts = project.json("report", "new.tally").counts
    for source in ([], ["new.tally"]):
        bencher = json.loads(project.tally("history", "export", "bencher", *source).stdout)
        assert {name: measures["instructions"]["value"] for name, measures in bencher.items()} == counts
        assert bencher["one"]["conditional-branches"]["value"] >= 1000
        rows = json.loads(project.tally("history", "export", "github-action-benchmark", *source).stdout)
        assert [(row["name"], row["value"], row["unit"]) for row in rows] == [
            (*row, "instructions") for row in counts.items()
        ]
