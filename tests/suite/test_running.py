"""Suites of plain commands: what runs, side by side or in shards, and what is saved."""

import os
import signal

import pytest

from suite.projects import bench, turns
from support import TALLY, start, step_count, wait_until


def test_a_command_costs_what_single_stepping_says():
    result = bench("--", turns(), "1000")
    assert result.status == 0
    assert list(result.counts.values()) == [step_count(turns(), "1000")]


def test_jobs_filters_and_shards_change_no_result(project):
    project.suite(**{f"b{i}": 1000 + i for i in range(9)})
    whole = project.bench("-j", "1").counts
    assert [count - whole["b0"] for count in whole.values()] == list(range(0, 18, 2))
    assert project.bench("-j", "5").counts == whole
    assert project.bench("--filter", "b[27]").counts == {name: whole[name] for name in ("b2", "b7")}
    shards = [project.bench("--shard", f"{i}/3", "-o", f"{i}.tally").counts for i in (1, 2, 3)]
    assert sum(map(len, shards)) == len(whole)
    merged = project.json("merge", "-o", "all.tally", "3.tally", "1.tally", "2.tally")
    assert list(merged.counts.items()) == list(whole.items())
    assert "shard 2/3 is missing" in project.tally("merge", "-o", "all.tally", "1.tally", "3.tally").stderr
    assert "only one shard" in project.tally("diff", "1.tally", "all.tally").stderr
    for choice in (["--shard", "2/3"], ["--filter", "b2"]):
        assert project.bench("--baseline", "all.tally", *choice).status == 0


def test_a_filter_that_matches_nothing_is_an_error(project):
    project.suite(one=10)
    result = project.bench("--filter", "two")
    assert (result.status, "no benchmark matches" in result.stderr) == (2, True)


def test_a_crash_or_a_hang_loses_no_other_result(project):
    project.suite(
        "timeout: 1s", crash="echo last words >&2; kill -SEGV $$", hang="tail -f /dev/null", fine=10, gone="./gone"
    )
    result = project.bench("-o", "saved.tally")
    assert result.status == 1
    assert result.statuses == {"crash": "failed", "hang": "timed out", "fine": "measured", "gone": "failed"}
    assert "last words" in result["crash"]["message"]
    assert result["crash"]["instructions"] is None
    assert project.json("report", "saved.tally").counts == result.counts


def test_setup_input_env_and_only_in(project):
    project.write("number", "3000")
    project.write(
        "tally.yaml",
        """\
env: {TURNS: 2000}
benchmarks:
  - {name: plain, run: ./turns 1000, only_in: start}
  - {name: env, run: ./turns $TURNS, only_in: start}
  - {name: input, run: xargs ./turns, input: number, only_in: start}
  - {name: setup, run: 'xargs -a made ./turns && rm made', setup: echo 4000 > made, only_in: start}
""",
    )
    counts = project.bench().counts
    assert [count - counts["plain"] for count in counts.values()] == [0, 2000, 4000, 6000]


def test_children_can_be_left_out(project):
    entry = "  - {name: %s, run: ./turns 10000000; true, children: %s}\n"
    project.write("tally.yaml", "benchmarks:\n" + entry % ("with", "true") + entry % ("without", "false"))
    counts = project.bench().counts
    assert counts["without"] < 20000000 < counts["with"]


def test_each_benchmark_has_a_profile(project):
    project.suite(small=1000, large=5000)
    counts = project.bench("-o", "saved.tally").counts
    assert (
        project.json("report", "saved.tally", "--benchmark", "large").report["totals"]["instructions"]
        == counts["large"]
    )
    assert "5,000" in project.tally("annotate", "saved.tally", "--benchmark", "large", check=True).stdout
    assert "did you mean 'large'" in project.tally("report", "saved.tally", "--benchmark", "lagre").stderr
    assert "--benchmark" in project.tally("report", "saved.tally", "--by", "line").stderr


def test_an_output_replaces_no_other_file(project):
    project.suite(one=10)
    before = (project.folder / "tally.yaml").read_text()
    assert project.tally("bench", "-o", "tally.yaml").status == 2
    assert (project.folder / "tally.yaml").read_text() == before


@pytest.mark.stress
def test_an_interrupt_leaves_nothing_behind(project, tmp_path):
    project.suite(hang="echo $$ > started; exec tail -f /dev/null")
    (temporary := tmp_path / "temporary").mkdir()
    with start(TALLY, "bench", cwd=project.folder, env={"TMPDIR": temporary}) as process:
        wait_until((project.folder / "started").exists)
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == -signal.SIGTERM
    assert os.listdir(temporary) == []
