"""scripts/install-packages, against stand-ins for apt."""

import os
import shutil

import pytest

from support import ROOT, run

TOOLS = {
    "id": "echo 0",
    "dpkg-query": 'for name in $INSTALLED; do echo "installed $name"; done',
    "apt-get": '[ "$1" = update ] || echo "apt-get $*"',
    "apt-cache": """shift; for name; do
        case " $OFFERED " in *" $name "*) version=1 ;; *) version="(none)" ;; esac
        printf '%s:\\n  Installed: (none)\\n  Candidate: %s\\n' "$name" "$version"
    done""",
}


@pytest.fixture
def install(tmp_path):
    shutil.copy(ROOT / "scripts/install-packages", tmp_path)
    (tmp_path / "packages.txt").write_text("test gcc\ntest linux-perf why\ntest chromium\nlint mypy\n")
    for name, text in TOOLS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)

    def with_apt(installed, offered, must_have_all=""):
        env = {"INSTALLED": installed, "OFFERED": offered, "TALLY_ALL_PACKAGES": must_have_all}
        return run(tmp_path / "install-packages", "test", env={"PATH": f"{tmp_path}:{os.environ['PATH']}", **env})

    return with_apt


def test_on_debian(install):
    result = install("gcc", "gcc linux-perf chromium mypy")
    assert (result.status, result.stderr) == (0, "")
    assert result.stdout.endswith("--no-install-recommends linux-perf chromium\n")


def test_on_ubuntu_it_installs_what_there_is_and_names_the_rest(install):
    result = install("", "gcc linux-tools-generic")
    assert result.status == 0 and "does not offer: chromium." in result.stderr
    assert result.stdout.endswith("--no-install-recommends gcc linux-tools-generic\n")
    assert install("", "gcc linux-tools-generic", must_have_all="1").status == 1


def test_another_name_counts_as_installed(install):
    assert install("gcc linux-tools-generic chromium", "").outcome == (0, "")
