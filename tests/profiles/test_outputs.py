"""No output destroys an input, and no save is lost in silence."""

import json
import os
import resource
import shutil
import signal
import sys

import pytest

from profiles.handmade import as_json, refusal, sample, text_of
from support import TALLY, build_text, run, tally

OPTIONS = ["-o", "--json", "--html"]
SIGNAL_ON_WRITE = """
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
size_t fwrite(const void *bytes, size_t size, size_t count, FILE *out) {
    size_t written = ((__typeof__(fwrite) *)dlsym(RTLD_NEXT, "fwrite"))(bytes, size, count, out);
    if (fileno(out) > 2) raise(atoi(getenv("SIGNAL")));
    return written;
}
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    shutil.copy("/bin/true", tmp_path / "app")
    (tmp_path / "app.py").write_text("open('data.json').read()\n")
    (tmp_path / "data.json").write_text('{"format": 1}')
    (tmp_path / "index.html").write_text("<!DOCTYPE html>\n<html>")
    (tmp_path / "helper").write_text("#!/bin/sh\n./app\n")
    (tmp_path / "helper").chmod(0o755)
    (tmp_path / "soft").symlink_to("app.py")
    os.link(tmp_path / "app.py", tmp_path / "hard")
    sample(tmp_path / "saved")
    return tmp_path


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("victim", ["app.py", "./app", "data.json", "index.html", "soft", "hard"])
def test_no_command_replaces_a_file_that_tally_did_not_write(folder, option, victim):
    before = contents(folder)
    commands = [
        ["count", sys.executable, "app.py"],
        ["stat", "./helper"],
        ["sample", "./helper"],
        ["opcodes", "./helper"],
        ["ir", "absent.bc"],
        ["compare", *(["-o", "other"] if option == "-o" else []), "./helper", "./helper"],
        ["merge", *([] if option == "-o" else ["-o", "other"]), "saved"],
    ]
    if option != "-o":
        commands += [["report", "saved"], ["diff", "saved", "saved"], ["handlers", "/bin/true"], ["probes", "1"]]
    if option == "--json":
        commands += [["annotate", "saved"], ["doctor"], ["stat", "--list"]]
    for command, *arguments in commands:
        result = tally(command, option, victim, *arguments, cwd=folder)
        assert result.status in (2, 125)
        assert "give the output another name" in result.stderr
    assert contents(folder) == before


@pytest.mark.parametrize(
    "command",
    [
        ["count", "-o", "p", "--html", "page", "--json", "json", "./app"],
        ["stat", "-o", "p", "--html", "page", "--json", "json", "./app"],
        ["compare", "-o", "p", "-o", "q", "--html", "page", "--json", "json", "./app", "./app"],
        ["diff", "--html", "page", "--json", "json", "saved", "saved"],
        ["annotate", "--json", "json", "saved"],
        ["stat", "--list", "--json", "json"],
        ["doctor", "--json", "json"],
    ],
    ids=" ".join,
)
def test_an_earlier_output_is_replaced(folder, command):
    assert tally(*command, cwd=folder).status == 0
    names, first = set(contents(folder)), (folder / "json").stat().st_ino
    assert tally(*command, cwd=folder).status == 0
    assert (folder / "json").stat().st_ino != first
    assert set(contents(folder)) == names


def test_an_earlier_output_of_another_kind_stays(folder):
    assert "is not JSON that tally wrote" in refusal("report", sample(folder / "p"), "--json", folder / "saved")


@pytest.mark.parametrize("words", [["cat", "saved"], ["dd", "if=./saved"], ["sh", "-c", "cat <link|wc"], ["cat"]])
def test_an_earlier_output_that_the_program_is_given_stays(folder, words):
    (folder / "link").symlink_to("saved")
    with open(folder / "saved" if words == ["cat"] else os.devnull) as stdin:
        result = tally("count", "-o", "saved", *words, cwd=folder, stdin=stdin)
    assert (result.status, result.stdout) == (125, "")
    assert "saved is both an input and an output" in result.stderr


def test_what_the_run_writes_under_that_name_stays_and_so_do_the_counts(tmp_path):
    result = tally("count", "-q", "--json", "out", "sh", "-c", "echo result > out", cwd=tmp_path)
    assert result.status == 125
    assert "the output is in out.1" in result.stderr
    assert (tmp_path / "out").read_text() == "result\n"
    assert json.loads((tmp_path / "out.1").read_text())["exit"] == {"code": 0}


@pytest.mark.parametrize("command", ["count", "stat", "sample"])
def test_a_run_that_fails_to_start_replaces_nothing(folder, command):
    library = build_text("gone.c", "int gone;", "-shared", "-fPIC", "-Wl,-soname,libgone.so")
    needy = build_text("needy.c", "extern int gone; int main() { return gone; }", library)
    (folder / "script").write_text("#!/absent\n")
    (folder / "script").chmod(0o755)
    outputs = ["-o", "saved", "--json", "json", "--html", "page"]
    assert tally("count", *outputs, "./app", cwd=folder).status == 0
    before = contents(folder)
    for words, status in (["./absent"], 127), (["./script"], 126), ([needy], 127), (["env", "./absent"], 127):
        assert tally(command, *outputs, *words, cwd=folder).status == status
        assert before.items() <= contents(folder).items()


def under_signal(number, *arguments, cwd):
    shim = build_text("signal_on_write.c", SIGNAL_ON_WRITE, "-shared", "-fPIC")
    env = {"LD_PRELOAD": shim, "SIGNAL": int(number), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    return tally(*arguments, cwd=cwd, env=env)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_waits_for_every_save(tmp_path, number):
    result = under_signal(number, "count", "-o", "p", "--json", "json", "--html", "page", "true", cwd=tmp_path)
    assert result.status == 128 + number
    assert f"ended by signal {int(number)}" in result.stderr
    assert sorted(contents(tmp_path)) == ["json", "p", "page"]
    assert as_json("report", tmp_path / "p")["totals"] == json.loads((tmp_path / "json").read_text())["totals"]
    assert (tmp_path / "page").read_text().endswith("</html>\n")


def test_a_kill_during_a_save_leaves_the_earlier_file_alone(folder):
    before = contents(folder)
    assert under_signal(signal.SIGKILL, "count", "-o", "saved", "true", cwd=folder).status == 128 + signal.SIGKILL
    assert contents(folder) == before


@pytest.mark.parametrize("disposition", [signal.SIG_DFL, signal.SIG_IGN])
def test_a_size_limit_is_an_error_that_names_each_lost_file(folder, disposition):
    def limit():
        signal.signal(signal.SIGXFSZ, disposition)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, resource.RLIM_INFINITY))

    before = contents(folder)
    result = tally("count", "-o", "saved", "--html", "page", "true", cwd=folder, preexec_fn=limit)
    assert result.status == 125
    assert "instructions" in result.stderr
    assert result.stderr.endswith("tally: cannot write saved: File too large; cannot write page: File too large\n")
    assert contents(folder) == before


def test_a_reader_that_went_away_costs_no_file(folder):
    reader, writer = os.pipe()
    os.close(reader)
    run(TALLY, "report", "saved", "--json", "-", "--html", "page", cwd=folder, stdout=writer)
    os.close(writer)
    assert (folder / "page").read_text().endswith("</html>\n")


def test_a_full_device_is_an_error(folder):
    assert "No space left" in refusal("report", folder / "saved", "--json", "/dev/full")
    assert "1,000" in text_of("report", folder / "saved", "--json", "/dev/null")
