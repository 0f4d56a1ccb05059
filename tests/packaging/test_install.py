"""An installed tree, moved elsewhere afterwards, does its jobs without the checkout."""

import gzip
import json
import re

import pytest

from support import BUILD, ROOT, require, run, tally

CONSUMER = f"""
cmake_minimum_required(VERSION 3.20)
project(consumer C)
find_package(tally 0.1 REQUIRED)
foreach(library tally static)
  add_executable(with_${{library}} {ROOT}/examples/counters.c)
  target_link_libraries(with_${{library}} tally::${{library}})
endforeach()
"""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first", check=True)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def commands():
    return re.findall(r"^  (\w+)", tally("--help").stdout.split("Commands:")[1].split("\n\n")[0], re.MULTILINE)


def test_it_counts_even_through_a_link(prefix, tmp_path):
    (tmp_path / "link").symlink_to(prefix / "bin/tally")
    result = run(tmp_path / "link", "count", "-q", "--json", "-", "sh", "-c", "/bin/true; /bin/true", cwd="/")
    report = json.loads(result.stdout)
    assert report["complete"]
    assert len(report["processes"]) >= 2


def test_pkg_config(prefix, tmp_path):
    libraries = next(prefix.glob("lib*/**/pkgconfig")).parent
    env = {"PKG_CONFIG_PATH": libraries / "pkgconfig", "LD_LIBRARY_PATH": libraries}
    flags = run("pkg-config", "--cflags", "--libs", "tally", env=env, check=True).stdout.split()
    run("cc", ROOT / "examples/counters.c", "-o", tmp_path / "counters", *flags, check=True)
    assert "task-clock" in run(tmp_path / "counters", env=env, check=True).stdout


def test_cmake_package(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER)
    run("cmake", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", ".", cwd=tmp_path, check=True)
    run("ninja", cwd=tmp_path, check=True)
    for program in ("with_tally", "with_static"):
        assert "task-clock" in run(tmp_path / program, check=True).stdout


def test_the_manual_has_every_command(prefix, commands):
    require("groff")
    source = gzip.decompress((prefix / "share/man/man1/tally.1.gz").read_bytes()).decode()
    page = run("groff", "-man", "-Tascii", "-P-cbou", "-ww", input=source, check=True)
    assert page.stderr == ""
    assert "count" in commands
    assert all(f"Usage: tally {command}" in page.stdout for command in commands)


COMPLETIONS = [
    ("cou", "count"),
    ("count --no-ch", "--no-children"),
    ("report --by mn", "mnemonic"),
    ("handlers --format ht", "html"),
    ("count --cpu na", "native"),
    ("help ann", "annotate"),
    ("count -- unam", "uname"),
    ("count -q -o file --top 3 unam", "uname"),
]


@pytest.mark.parametrize(("typed", "wanted"), COMPLETIONS)
def test_bash_completion(prefix, typed, wanted):
    script = """
        source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _tally "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}"
    """
    completion = prefix / "share/bash-completion/completions/tally"
    assert wanted in run("bash", "-c", script, completion, prefix / "bin/tally", *typed.split()).stdout.split()


def test_bash_offers_the_formats_in_each_help(prefix, commands):
    completion = prefix / "share/bash-completion/completions/tally"
    for command in commands:
        if described := re.search(r"--format FORMAT(.*(?:\n {8}.*)*)", tally(command, "--help").stdout):
            formats = described[1].split(";")[0] if command in ("compare", "diff") else described[1]
            offered = run("bash", "-c", 'source "$0"; _tally_values "$1" --format', completion, command).stdout
            assert offered.split() == re.findall(r"\w+", re.sub(r"\bor\b|for one profile also", "", formats))


@pytest.mark.parametrize(("typed", "wanted"), COMPLETIONS)
def test_zsh_completion(prefix, typed, wanted):
    require("zsh")
    script = """
        zmodload zsh/zpty; zpty shell zsh -f -i
        zpty -w shell "path=($1/bin \\$path); fpath=($1/share/zsh/site-functions \\$fpath)"
        zpty -w shell "autoload compinit; compinit -uD"
        zpty -w shell "tally $2"$'\\t\\C-a'"echo completed-\\$?"' '
        zpty -r shell output '*completed-0*'$'\\n'; print -r -- $output
    """
    output = run("zsh", "-fc", script, "zsh", prefix, typed, env={"TERM": "vt100", "EDITOR": "", "VISUAL": ""}).stdout
    assert output.split()[-1] == wanted
