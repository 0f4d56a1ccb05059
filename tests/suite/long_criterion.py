"""Criterion, as test_harnesses.py tries the others. It takes two minutes to build, so `make test-criterion` runs it."""

import shutil

from suite.projects import PROGRAMS, assert_known, bench, require_file
from support import BUILD


def test_criterion_through_cargo():
    require_file("/usr/share/cargo/registry/criterion-0.3.6")
    folder = BUILD / "tests/criterion"  # it stays, so that the libraries are built once
    shutil.copytree(PROGRAMS / "criterion", folder, dirs_exist_ok=True)
    (folder / ".cargo").mkdir(exist_ok=True)
    sources = '[source.crates-io]\nreplace-with = "debian"\n[source.debian]\ndirectory = "/usr/share/cargo/registry"\n'
    (folder / ".cargo/config.toml").write_text(sources)
    env = {"PATH": "/usr/bin:/bin", "CARGO_HOME": folder / "home"}
    result = bench("--", "cargo", "bench", "--offline", cwd=folder, env=env, timeout=900)
    extras = {"plain (a+b) 100": 10, "group/batched 2000": 100, "group/clock 30000": 300, "group/custom 400": 10}
    assert (result.status, list(result.counts)) == (0, list(extras))
    assert_known(result, extras)
