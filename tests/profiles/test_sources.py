"""Source text is shown beside counts only if it is the text that was compiled."""

import csv
import io
import os
import shutil

import pytest

from profiles.handmade import as_json, sample, text_of
from support import run, tally

TEXT = "int main(void) {\n    return 0; /* first */\n}\n"
EDITED = "/* amended */\n" + TEXT.replace("first", "amended")


def compile_in(folder, compiler="gcc"):
    run(compiler, "-g", "-o", folder / "app", folder / "app.c", check=True)


def counted(folder, name="p", *options):
    assert tally("count", "-q", "-o", folder / name, *options, folder / "app").status == 0
    return folder / name


def edit_in_secret(source):
    times = source.stat()
    source.write_text(EDITED)
    os.utime(source, ns=(times.st_atime_ns, times.st_mtime_ns))


def touch(source):
    os.utime(source, (source.stat().st_mtime + 1000,) * 2)


def views(profile, *options):
    return [
        text_of("annotate", profile, "main", *options),
        text_of("annotate", profile, "main", "--json", "-", *options),
        text_of("report", profile, "--only-function", "main", "--html", "-", *options),
    ]


@pytest.fixture
def source(tmp_path):
    (tmp_path / "app.c").write_text(TEXT)
    compile_in(tmp_path)
    return tmp_path / "app.c"


def test_an_edit_is_seen_whatever_the_file_times_say(source, tmp_path):
    profile = counted(tmp_path)
    touch(source)
    assert all("/* first */" in view and "app.c has changed" not in view for view in views(profile))
    edit_in_secret(source)
    os.utime(source, (0, 0))
    assert all("amended" not in view and "app.c has changed" in view for view in views(profile))


def test_the_right_version_is_found_among_others(source, tmp_path):
    profile = counted(tmp_path)
    for name, text in ("wrong", EDITED), ("right", TEXT):
        (tmp_path / name).mkdir()
        (tmp_path / name / "app.c").write_text(text)
    source.write_text(EDITED)
    for view in views(profile, "--source-dir", tmp_path / "wrong", "--source-dir", tmp_path / "right"):
        assert "/* first */" in view
        assert "amended" not in view


def test_an_edit_between_the_build_and_the_run(source, tmp_path):
    source.write_text(EDITED)
    touch(source)
    profile = counted(tmp_path, "p", "--only-function", "main", "--html", tmp_path / "page")
    for view in *views(profile), (tmp_path / "page").read_text():
        assert "amended" not in view
        assert "may have changed since it was compiled" in view
    assert "amended" in text_of("annotate", profile, "main", "--source-dir", tmp_path)


def test_merging_keeps_a_hash_only_if_the_parts_agree(source, tmp_path):
    first = counted(tmp_path, "first")
    shutil.copy(first, tmp_path / "again")
    text_of("merge", "-o", tmp_path / "same", first, tmp_path / "again")
    touch(source)
    assert "/* first */" in text_of("annotate", tmp_path / "same", "main")
    source.write_text(EDITED)
    compile_in(tmp_path)
    text_of("merge", "-o", tmp_path / "both", first, counted(tmp_path, "next"))
    assert "amended" not in text_of("annotate", tmp_path / "both", "main")


def test_a_profile_without_hashes_goes_by_time(tmp_path):
    source = tmp_path / "sum.c"
    source.write_text("\n" * 10 + "sum();\n")
    profile = sample(tmp_path / "p", str(source))
    assert as_json("annotate", profile, "main")["functions"][0]["lines"][0]["text"] == "sum();"
    touch(source)
    report = as_json("annotate", profile, "main")
    assert report["functions"][0]["lines"][0]["text"] is None
    assert f"{source} is newer than {profile}" in report["notes"][0]


def test_csv_is_one_table_whose_rows_name_their_function(tmp_path):
    rows = csv.DictReader(io.StringIO(text_of("annotate", sample(tmp_path / "p"), "m*", "--format", "csv")))
    assert [(row["function"], row["image"], row["instructions"]) for row in rows] == [
        ("memcpy", "libc.so.6", "296"),
        ("memcpy", "libc.so.6", "300"),
        ("main", "app", "1"),
        ("main", "app", "1"),
    ]
