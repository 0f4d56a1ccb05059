"""A regression planted in a script, as each view shows it."""

import json

import pytest

from script.scripts import HERE, PYTHON, interpreter
from support import tally

OLD = """import textwrap


def dedupe(items):
    seen = set()
    for item in items:
        if item not in seen:
            seen.add(item)
    return textwrap.fill("a b c")


dedupe(range(2000))
"""
NEW = "# A line that moves the others.\n" + OLD.replace("not in seen", "not in list(seen)")


@pytest.fixture(scope="module")
def profiles(tmp_path_factory):
    paths = []
    for text in OLD, NEW:
        folder = tmp_path_factory.mktemp("checkout")
        (folder / "app.py").write_text(text)
        paths.append(folder / "app.tally")
        tally("count", "-q", "--script", "--repeatable", "-o", paths[-1], *PYTHON, "app.py", cwd=folder, check=True)
    return paths


def as_json(*arguments):
    return json.loads(tally(*arguments, "--format", "json", check=True).stdout)


@pytest.mark.parametrize(("view", "key"), [("own-line", "own_lines"), ("script-line", "script_lines")])
def test_the_first_row_of_a_diff_is_the_planted_line(profiles, view, key):
    row = as_json("diff", "--by", view, *profiles)[key][0]
    assert (row["file"], row["line"]) == (str(profiles[1].parent / "app.py"), 8)


def test_a_failed_gate_names_the_line(profiles):
    result = tally("diff", "--fail-above", "1%", *profiles)
    assert result.status == 1 and "app.py:8" in result.stdout
    assert as_json("diff", "--by", "script-function", *profiles)["script_functions"][0]["name"] == "dedupe"


def test_a_library_s_cost_goes_to_the_line_that_called_it(profiles):
    report = as_json("report", "--by", "own-line", profiles[0])
    fill = next(row for row in report["script_functions"] if row["name"] == "fill")
    assert {row["file"] for row in report["own_lines"]} == {str(profiles[0].parent / "app.py"), None}
    line = next(row for row in report["own_lines"] if row["line"] == 9)
    assert line["instructions"] > fill["inclusive"]["instructions"] > 2 * fill["instructions"]


def test_annotate_shows_the_source(profiles):
    text = tally("annotate", profiles[1], "dedupe", check=True).stdout
    assert "if item not in list(seen):" in text and " fill\n" in text


def test_merging_adds_scripts(profiles, tmp_path):
    tally("merge", "-o", tmp_path / "sum.tally", profiles[0], profiles[0], check=True)
    once, twice = (as_json("report", path)["script_lines"] for path in (profiles[0], tmp_path / "sum.tally"))
    assert [2 * row["instructions"] for row in once] == [row["instructions"] for row in twice]


def test_stacks_mix_the_script_s_frames_with_native_ones(tmp_path):
    command = [interpreter("lua5.4"), HERE / "shapes.lua", "1000"]
    tally("count", "-q", "--script", "--calls", "-o", tmp_path / "a.tally", *command, check=True)
    lines = tally("report", "--format", "folded", tmp_path / "a.tally", check=True).stdout.splitlines()
    stacks = [line.rsplit(" ", 1)[0].split(";") for line in lines]
    assert (
        sum(int(line.split()[-1]) for line in lines)
        == as_json("report", tmp_path / "a.tally")["totals"]["instructions"]
    )
    wanted = ["lua_pcallk", "<main chunk>", "called_from_c", "lua_callk", "back", "work"]
    assert any(list(dict.fromkeys(frame for frame in stack if frame in wanted)) == wanted for stack in stacks)
    tally("report", "--html", tmp_path / "a.html", tmp_path / "a.tally", check=True)
    flame = (tmp_path / "a.html").read_text().split('<section class="flame">')[1].split("</article>")[0]
    assert "called_from_c" in flame and "lua_callk" in flame
