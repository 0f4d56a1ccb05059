"""The world that `tally compare` gives its commands: the caller's, or with --repeatable the portable one."""

import json
import os
import time
from pathlib import Path

import pytest

from support import run, tally

WORLDS = pytest.mark.parametrize("world", [[], ["--repeatable"]], ids=["callers", "portable"])
DRAW = "od -An -N16 -tx8 /dev/urandom"


def shown(*arguments, **options):
    """The lines that the commands print."""
    return tally("compare", "-q", "--show-output", *arguments, check=True, **options).stderr.splitlines()


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@WORLDS
@pytest.mark.parametrize(
    "line", ["rm -rf ./proj/$BUILD/*", "rm -rf ./proj/${BUILD}/*", "sh -c 'rm -r ./proj/$BUILD/*'"]
)
def test_a_variable_in_a_command_has_the_callers_value(world, line, tmp_path):
    (tmp_path / "proj/build").mkdir(parents=True)
    (tmp_path / "proj/build/object").touch()
    (tmp_path / "proj/source").touch()
    shown(*world, line, "true > /dev/null", env={"BUILD": "build"}, cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["build", "proj", "source"]


@WORLDS
@pytest.mark.parametrize("word", ["~", "$HOME", '"${HOME}"'])
def test_the_home_folder_in_a_command_is_the_callers(world, word):
    assert shown(*world, f"echo {word} $((N + 1))", "true | true", env={"HOME": "/h", "N": 4}) == ["/h 5"]


@WORLDS
@pytest.mark.parametrize("line", ["sort | cat", "true; env sort", "$TOOL < /dev/null", "./uses-sort"])
def test_programs_are_those_of_the_callers_path(world, line, tmp_path):
    script(tmp_path / "bin/sort", "#!/bin/sh\necho own\n")
    script(tmp_path / "uses-sort", "#!/usr/bin/env sort\n")
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "TOOL": "sort"}
    assert shown(*world, line, "true", env=env, cwd=tmp_path) == ["own"]


def test_only_repeatable_gives_the_portable_world():
    line = "sh -c 'printenv HOME OTHER; nproc; date +%s'"
    options = {"env": {"HOME": "/h", "OTHER": "x"}}
    assert shown("--repeatable", line, "true", **options) == ["/tally-home", "1", "1704067200"]
    for more in [], ["--env", "A=1"], ["--seed", "3"], ["--no-repeatable"]:
        before = int(time.time())
        *lines, date = shown(*more, line, "true", **options)
        assert lines == ["/h", "x", run("nproc").stdout.strip()]
        assert before <= int(date) <= time.time()


def test_both_sides_see_the_same_time():
    first, second = shown("date +%s.%N", "date +%s.%N")
    assert first == second


def test_random_bytes_are_shared_by_the_sides_and_reruns_and_by_nobody_else(tmp_path):
    def draw(*arguments, state="mine", cwd=tmp_path):
        first, second = shown(DRAW, DRAW, *arguments, env={"XDG_STATE_HOME": tmp_path / state}, cwd=cwd)
        assert first == second
        return first

    mine = draw()
    seed = tmp_path / "mine/tally/seed"
    assert seed.stat().st_mode & 0o777 == 0o600
    assert draw() == mine
    others = [draw(state="yours"), draw("true"), draw("--seed", 1), draw(cwd="/"), draw("--repeatable")]
    seed.chmod(0o644)
    others.append(draw())
    assert len({mine, *others}) == 7


def test_a_seed_that_cannot_be_kept_serves_once():
    first, second = (shown(DRAW, DRAW, env={"XDG_STATE_HOME": "/dev/null"}) for _ in range(2))
    assert first[0] == first[1] != second[0] == second[1]


def test_an_unchanged_program_counts_the_same_on_both_sides_and_next_time():
    line = "/usr/bin/python3 -c 'import random; print(sorted({str(random.random()) for _ in range(99)}))'"
    reports = [json.loads(tally("compare", line, line, "--json", "-", check=True).stdout) for _ in range(2)]
    totals = [report["comparisons"][0][side]["totals"] for report in reports for side in ("old", "new")]
    assert totals == totals[:1] * 4


@pytest.mark.parametrize("words", ["d/'*'*", "a # b", "$1 $# $@", '${UNSET:-"a b"} "" d/*'])
def test_words_expand_as_in_a_shell_where_none_runs_the_command(words, tmp_path):
    script(tmp_path / "d/*a", "")
    script(tmp_path / "d/b", "")
    line = rf"printf '[%s]\n' {words}"
    assert shown(line, "true", cwd=tmp_path) == run("sh", "-c", line, cwd=tmp_path).stdout.splitlines()


def test_a_proxy_of_rustup_finds_the_callers_toolchain_in_the_portable_world(tmp_path):
    script(tmp_path / "bin/rustup", "#!/bin/sh\nprintenv RUSTUP_HOME HOME\n")
    (tmp_path / "bin/cargo").symlink_to("rustup")
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "RUSTUP_HOME": "/r"}
    assert shown("--repeatable", "cargo", "true", env=env) == ["/r", "/tally-home"]


def test_control_groups_show_their_limits_but_not_their_present_use():
    root = Path("/sys/fs/cgroup")
    files = [path for path in (root / "memory.stat", root / "memory/memory.stat") if path.exists()]
    if not files:
        pytest.skip("this system shows no control group for memory")
    real = dict(line.split() for line in files[0].read_text().splitlines())
    seen = dict(line.split() for line in shown(f"cat {files[0]}", "true"))
    assert seen == {name: value if name.endswith("limit") else "0" for name, value in real.items()}
