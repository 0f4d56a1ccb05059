"""The saved file, and `tally merge`."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from profiles.handmade import Function, as_json, column, edit, refusal, sample, text_of, write
from support import tally


@pytest.fixture
def profile(tmp_path):
    return sample(tmp_path / "app.tally")


def merged(*parts):
    output = parts[0].with_name("merged.tally")
    text_of("merge", "-q", "-o", output, *parts)
    return output


@pytest.mark.parametrize("view", ["line", "mnemonic", "context"])
def test_saving_loses_nothing(profile, view):
    before, after = (as_json("report", path, "--by", view) for path in (profile, merged(profile)))
    assert {**before, "notes": None} == {**after, "notes": None}


def test_the_format_still_has_all_of_the_fixture(tmp_path):
    """The fixture is this profile as tally first saved it. Tables may be added, but none of its own may change."""
    fixture = Path(__file__).with_name("format-1.tally")
    more = {"opcodes": [("ADD", 3, (9, 3)), ("JUMP", 2, (4,))], "opcode_pairs": [(0, 1, 2)], "warnings": ["careful"]}
    saved = merged(sample(tmp_path / "p", **more))
    for view in "line", "mnemonic", "context":
        assert as_json("report", fixture, "--by", view) == as_json("report", saved, "--by", view)
    with closing(sqlite3.connect(fixture)) as before, closing(sqlite3.connect(saved)) as now:
        tables = {name for (name,) in before.execute("SELECT name FROM sqlite_schema")}
        added = {name for (name,) in now.execute("SELECT name FROM sqlite_schema")} - tables
        now.executescript("".join(f"DROP TABLE {name};" for name in added))
        assert list(now.iterdump()) == list(before.iterdump())


def test_sqlite_reads_it(profile):
    database = sqlite3.connect(merged(profile))
    query = "SELECT f.name, f.loads FROM functions f JOIN images i ON i.id = f.image WHERE i.name = 'app' ORDER BY 2"
    assert database.execute(query).fetchall() == [("main", 1), ("sum", 101)]
    assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    database.close()


def test_merge_sums_every_part(profile, tmp_path):
    output = merged(profile, sample(tmp_path / "second"), sample(tmp_path / "third"))
    report = as_json("report", output, "--by", "line")
    assert column(report["functions"]) == [("memcpy", 3 * 596), ("sum", 3 * 402), ("main", 3 * 2)]
    assert column(report["functions"], "call_count") == [("memcpy", 3 * 7), ("sum", 3), ("main", 3)]
    assert column(report["regions"], "entries") == [("setup", 3 * 2)]
    assert [row["instructions"] for row in report["lines"][:2]] == [3 * 596, 3 * 200]
    assert len(report["threads"]) == 3 * 2
    assert sum(row["instructions"] for row in report["threads"]) == report["totals"]["instructions"] == 3000


def test_merge_keeps_builds_apart_and_failures_known(tmp_path):
    def shard(name, build, file, **options):
        code = [(1, "90", file, 1, (10,))]
        return write(tmp_path / name, [Function("f", code=code)], images={"app": ("executable", build)}, **options)

    opcodes = [("A", 1, (2,)), ("B", 3, (4,))]
    first = shard("1", "aa", "a.c", facts={"cpu": "AMD"}, opcodes=opcodes, opcode_pairs=[(0, 1, 5)])
    second = shard(
        "2",
        "bb",
        "b.c",
        facts={"cpu": "Intel"},
        opcodes=opcodes[::-1],
        opcode_pairs=[(1, 0, 1)],
        status=4,
        complete=False,
    )
    report = as_json("report", merged(first, second), "--by", "line")
    assert [row["build_id"] for row in report["images"]] == ["aa", "bb"]
    assert [row["file"] for row in report["lines"]] == ["a.c", "b.c"]
    assert column(report["opcodes"], "executions") == [("B", 6), ("A", 2)]
    assert report["opcode_pairs"] == [{"first": "A", "second": "B", "executions": 6}]
    assert (report["exit"], report["complete"]) == ({"code": 4}, False)
    assert report["warnings"] == ["merged from different CPU identities: AMD and Intel"]


def test_merge_refuses_unlike_profiles_and_keeps_the_old_output(profile, tmp_path):
    output = tmp_path / "out"
    earlier = sample(output).read_bytes()
    flat = write(tmp_path / "flat", [Function("f", (1,))])
    short = write(tmp_path / "short", [Function("f", (1,))], events=["instructions"])
    assert "--calls" in refusal("merge", "-o", output, profile, flat)
    assert "it has 1 events and the first has 4" in refusal("merge", "-o", output, flat, short)
    assert "both an input and an output" in refusal("merge", "-o", flat, flat)
    assert "needs -o" in refusal("merge", profile)
    assert output.read_bytes() == earlier


def test_saving_follows_a_link(profile, tmp_path):
    (tmp_path / "target").touch()
    (tmp_path / "link").symlink_to("target")
    text_of("merge", "-o", tmp_path / "link", profile)
    assert as_json("report", tmp_path / "target")["totals"]["instructions"] == 1000


@pytest.mark.parametrize("name", [":memory:", "file:x?mode=memory", "with space é.tally"])
def test_any_file_name_will_do(tmp_path, name):
    sample(tmp_path / name)
    assert "1,000" in tally("report", name, cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda whole: b"", "is empty"),
        (lambda whole: whole[:10], "is truncated"),
        (lambda whole: whole[:4096], "is truncated: it has 4096 of its"),
        (lambda whole: whole[:-1], "is truncated"),
        (lambda whole: b'{"format": 1}', "looks like JSON"),
        (lambda whole: b"# callgrind format\n" * 20, "not a tally profile"),
        (lambda whole: whole[:200] + bytes(len(whole) - 200), "is damaged"),
    ],
)
def test_broken_files_name_the_cause(profile, tmp_path, content, cause):
    broken = tmp_path / "broken"
    broken.write_bytes(content(profile.read_bytes()))
    for command in ["report"], ["annotate"], ["diff", profile], ["merge", "-o", tmp_path / "out"]:
        assert cause in refusal(*command, broken)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("PRAGMA user_version = 2", "has format 2, and this tally reads format 1; use a newer tally"),
        ("PRAGMA application_id = 0", "an SQLite database, but not a tally profile"),
        ("DROP TABLE threads", "no such table: threads"),
        ("DELETE FROM run", "no run"),
        ("DELETE FROM functions WHERE id = 1", "table functions"),
        ("UPDATE functions SET image = 9", "table functions"),
        ("UPDATE functions SET name = NULL", "table functions"),
        ("UPDATE functions SET loads = 'many'", "table functions"),
        ("UPDATE functions SET loads = 1", "loads of its functions do not add up"),
        ("UPDATE contexts SET parent = id", "table contexts"),
        ("UPDATE code SET packed = substr(packed, 1, 2)", "instructions of main cannot be read"),
        ("DELETE FROM files", "instructions of main cannot be read"),
        (
            "DROP TABLE facts; CREATE VIEW facts AS WITH n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT * FROM n",
            "is damaged",
        ),
    ],
)
def test_edited_files_name_the_cause(profile, script, cause):
    edit(profile, script)
    assert cause in refusal("report", profile, "--by", "line")


def test_what_is_no_file_is_refused(tmp_path):
    assert "a directory" in refusal("report", tmp_path)
    assert "No such file" in refusal("report", tmp_path / "missing")
    assert "a pipe or a device" in refusal("report", "/dev/zero")


def test_damage_never_crashes(profile, tmp_path):
    whole = merged(profile).read_bytes()
    used = [offset for offset, byte in enumerate(whole) if byte]
    generator = random.Random(1)
    commands = [["annotate"], ["diff", profile, "--by", "line"], ["merge", "-o", tmp_path / "out"]]
    commands += [["report", "--format", form] for form in ("callgrind", "pprof", "json")]
    for attempt in range(150):
        damaged = bytearray(whole)
        damaged[generator.choice(used[len(used) // 2 :])] = generator.choice([0, 1, 0xFF, generator.randrange(256)])
        profile.with_name("damaged").write_bytes(damaged)
        assert tally(*commands[attempt % len(commands)], profile.with_name("damaged")).status in (0, 2)
