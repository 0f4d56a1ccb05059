"""Under --repeatable, where a build lies does not matter, and it still reaches its files."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from support import TALLY, build_text, count, require, run, start, tally

REPEATABLE = ["--repeatable"]
CHECKOUT = "/tally-checkout/_/_/_/_/_/here"
PYTHON = "/usr/bin/python3"

CURIOUS = r"""
    #include <dirent.h>
    #include <pthread.h>
    #include <stdio.h>
    #include <string.h>
    #include <sys/auxv.h>
    #include <unistd.h>
    int answer(void);
    int main(int argc, char **argv) {
        char path[4096] = {0};
        struct dirent **names;
        pthread_attr_t attributes;
        pthread_getattr_np(pthread_self(), &attributes); /* reads /proc/self/maps */
        printf("%d %s %s %s\n", answer(), argv[0], (char *)getauxval(AT_EXECFN), getcwd(NULL, 0));
        long length = readlink("/proc/self/exe", path, sizeof path - 9);
        strcpy(strrchr(path, '/'), "/../data");
        printf("%ld %d\n", length, scandir(path, &names, NULL, alphasort));
    }
"""


@pytest.fixture
def checkouts(tmp_path):
    """The same files, made in another order, in folders of other names and depths."""
    library = build_text("answer.c", "int answer(void) { return 42; }", "-shared", "-fPIC", "-Wl,-soname,libanswer.so")
    program = build_text("curious.c", CURIOUS, library, "-pthread", "-Wl,-rpath,$ORIGIN/../lib")
    folders = [tmp_path / "a", tmp_path / ("b" * 250), tmp_path / "c d" / "é" / "e"]
    for number, folder in enumerate(folders):
        for part in ("bin", "lib", "data"):
            (folder / part).mkdir(parents=True)
        shutil.copy(program, folder / "bin/app")
        shutil.copy(library, folder / "lib/libanswer.so")
        for i in range(101):
            (folder / "data" / str(i * (1 + 17 * number) % 101)).touch()
        (folder / "lib/module.py").write_text("import os, sys\nprint(__file__, sys.path, os.listdir('.'))")
        (folder / "lib/main.py").write_text("import module")
    return folders


@pytest.mark.parametrize(
    "way",
    [
        lambda folder: (folder, "bin/app"),
        lambda folder: (folder, folder / "bin/app"),
        lambda folder: (folder / "bin", "../bin/app"),
        lambda folder: ("/", folder / "bin/app"),
        lambda folder: (folder, "sh", "-c", f"cd '{folder}/bin' && \"$PWD/app\""),
        lambda folder: (folder, PYTHON, "-BS", folder / "lib/main.py"),
        lambda folder: (folder / "bin", PYTHON, "-BS", "../lib/main.py"),
    ],
    ids=["relative", "absolute", "climbing", "elsewhere", "shell", "python", "python climbing"],
)
def test_the_count_is_the_same_in_any_folder(way, checkouts):
    first, *others = (
        count(*command, options=REPEATABLE, cwd=cwd, env={"PWD": cwd}, check=True)
        for cwd, *command in map(way, checkouts)
    )
    assert first.stdout.endswith(" 103\n") or "module.py" in first.stdout
    assert [(other.stdout, other.totals) for other in others] == [(first.stdout, first.totals)] * 2


def test_two_builds_compare_at_zero_from_the_folder_above(checkouts, tmp_path):
    lines = [f"{folder.name}/bin/app" for folder in checkouts[:2]]
    report = json.loads(tally("compare", *REPEATABLE, *lines, "--json", "-", cwd=tmp_path, check=True).stdout)
    assert set(report["comparisons"][0]["change"].values()) == {0}


def test_true_paths_are_kept_where_they_are_needed(tmp_path):
    assert tally("compare", "-q", "--show-output", "/bin/pwd", "true", cwd=tmp_path).stderr == f"{tmp_path}\n"
    for option in ("--real-files", "--no-children"):
        counted = count("/bin/pwd", options=[*REPEATABLE, option], cwd=tmp_path)
        assert counted.stdout == f"{tmp_path}\n"
        assert "working directory" in counted.report["varies"][0]


@pytest.mark.parametrize("marker", [".git", "Cargo.toml"])
def test_the_folders_of_a_project_keep_their_names(marker, tmp_path):
    (tmp_path / marker).touch()
    (tmp_path / "tests").mkdir()
    assert count("/bin/pwd", options=REPEATABLE, cwd=tmp_path / "tests").stdout == f"{CHECKOUT}/tests\n"


def test_the_fixed_name_leads_to_files_sockets_and_the_folders_above(tmp_path):
    script = """if 1:
        import os, socket
        up = os.path.dirname
        print(open(os.path.join(up(up(os.getcwd())), "above")).read())
        os.symlink(os.path.abspath("socket"), "link")
        server = socket.create_server(os.path.abspath("socket"), family=socket.AF_UNIX)
        socket.socket(socket.AF_UNIX).connect(os.path.realpath("link"))
    """
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "above").write_text("found")
    assert count(PYTHON, "-Sc", script, options=REPEATABLE, cwd=tmp_path / "a/b").outcome == (0, "found\n")
    assert (tmp_path / "a/b/link").is_socket()


def test_a_child_that_runs_uncounted_gets_the_true_paths(tmp_path):
    """The engine leaves alone a program that has its own name."""
    (tmp_path / "data").write_text("found\n")
    shutil.copy("/bin/sh", tmp_path / "tally-engine")
    inner = "cat $0 ${BOTH#*:} ${BOTH%:*}; test -d $HOME"
    script = f"BOTH=$PWD/data:$PWD/data ./tally-engine -c '{inner}' $PWD/data"
    assert count("sh", "-c", script, options=REPEATABLE, cwd=tmp_path).outcome == (0, "found\n" * 3)


@pytest.mark.parametrize(("text", "warns"), [("os.getcwd()", True), ("'/etc'", False)])
def test_a_fixed_name_that_is_sent_to_a_server_is_reported(text, warns, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"import os, socket; socket.create_connection({server.getsockname()}).send({text}.encode())"
        counted = count(PYTHON, "-Sc", script, options=REPEATABLE, cwd=tmp_path, check=True)
    assert any("--real-files" in line for line in counted.report["warnings"]) == warns


@pytest.mark.parametrize("way", ["linked", "opened", "preloaded"])
def test_installing_a_library_moves_nothing(way, tmp_path):
    """The other cache lacks most of the system's libraries, and has two that only it leads to."""
    require("unshare", "/sbin/ldconfig")

    def install(name, text, *others):
        library = build_text(f"{name}.c", text, *others, "-shared", "-fPIC", f"-Wl,-soname,lib{name}.so")
        for folder in (tmp_path / "own", tmp_path / "root" / str(tmp_path / "own").lstrip("/")):
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, folder / f"lib{name}.so")
        return library

    half = install("half", "int half(void) { return 21; }")
    answer = install("twice", "int half(void); int answer(void) { return 2 * half(); }", half)
    calls = {
        "linked": "answer()",
        "opened": '((int (*)(void))dlsym(dlopen("libtwice.so", RTLD_NOW), "answer"))()',
        "preloaded": '((int (*)(void))dlsym(RTLD_DEFAULT, "answer"))()',
    }
    text = f"#include <dlfcn.h>\nint answer(void); int main(void) {{ return {calls[way]}; }}"
    program = build_text(f"{way}.c", text, *([answer, f"-Wl,-rpath-link,{tmp_path}/own"] if way == "linked" else []))
    variable = "LD_PRELOAD=" + ("libm.so.6:libtwice.so" if way == "preloaded" else "")
    libc = Path(run("cc", "-print-file-name=libc.so.6").stdout.strip()).resolve()
    folder = tmp_path / "root" / str(libc.parent).removeprefix("/usr").lstrip("/")
    folder.mkdir(parents=True)
    shutil.copy(libc, folder)
    (tmp_path / "root/conf").write_text(f"{tmp_path}/own\n")

    def with_cache(*command):
        script = "/sbin/ldconfig -X -r root -f /conf -C /cache && mount --bind root/cache /etc/ld.so.cache"
        return run("unshare", "-rm", "sh", "-c", f'{script} && exec "$@"', "sh", *command, cwd=tmp_path)

    def counted(command):
        report = json.loads(with_cache(TALLY, "count", "--env", variable, "--json", "-", command).stdout)
        return report["exit"]["code"], report["totals"]

    if with_cache("env", variable, program).status != 42:
        pytest.skip("this system does not allow new namespaces")
    before = counted(program)
    for name in ("libm.so.6", "libdl.so.2", "librt.so.1", "libutil.so.1"):
        shutil.copy(libc.with_name(name), folder)
    for name in ("a", "c2", "z"):
        install(name, "int unused;")
    assert before[0] == 42
    assert counted(program) == before


def test_two_runs_at_once_do_not_collide_on_temporary_names(tmp_path):
    """Each stops with its files made, until the other has got as far."""
    tmp_path.chmod(0o1777)
    script = """
        file=$(mktemp -p "$1") folder=$(mktemp -d -p "$1"); read -r word
        for path in $file $folder/part $1/own.$$; do echo $word >$path; done
        echo $file $folder; read -r _
        cat $file $folder/part $1/own.$$; rm -r $file $folder $1/own.$$
    """
    command = TALLY, "count", "-q", *REPEATABLE, "--", "sh", "-ec", script, "sh", tmp_path
    with start(*command, stdin=subprocess.PIPE) as first, start(*command, stdin=subprocess.PIPE) as second:
        names = []
        for process, word in ((first, b"first\n"), (second, b"other\n")):
            process.stdin.write(word)
            process.stdin.flush()
            names.append(process.stdout.readline())
        assert names[0] == names[1]
        assert second.communicate(b"\n", 20)[0].split() == [b"other"] * 3
        assert first.communicate(b"\n", 20)[0].split() == [b"first"] * 3
    assert os.listdir(tmp_path) == []
