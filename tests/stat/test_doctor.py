import errno
import shutil

from support import TALLY, run
from support.library import as_nobody
from support.measuring import denying, measure, needs


def checks(**options):
    result = measure("doctor", **options)
    assert result.status == 0
    rows = {check["name"]: check for check in result.report["checks"]}
    for check in rows.values():
        assert check["works"] == (check["fix"] is None)
        assert check["works"] or f"Fix: {check['fix']}" in " ".join(result.stdout.split())
    return rows


def test_it_agrees_with_what_the_commands_do():
    found = checks()
    assert found["engine"]["works"]
    assert found["PMU"]["works"] == (measure("stat", "true").totals["cycles"] is not None)
    assert found["sampling"]["works"] == (run(TALLY, "sample", "-e", "cpu-clock", "true").status == 0)


def test_in_a_container():
    needs("timer sampling")
    found = checks(before=denying(errno.EPERM))
    assert all("--cap-add PERFMON" in found[name]["fix"] for name in ("PMU", "kernel events", "sampling"))
    assert found["timer sampling"]["works"] and found["engine"]["works"]
    assert "CAP_SYS_PTRACE" in checks(before=denying(errno.EPERM, errno.EPERM))["timer sampling"]["fix"]


def test_a_missing_engine_and_a_forced_clock(tmp_path):
    found = checks(program=shutil.copy(TALLY, tmp_path), env={"TALLY_CLOCK": "monotonic"})
    assert "install tally again" in found["engine"]["fix"]
    assert "unset TALLY_CLOCK" in found["tick counter"]["fix"]


def test_as_another_user():
    with as_nobody() as (folder, nobody):
        found = checks(program=folder / "tally", **nobody)
        hidden = run("grep", "-m1", " T ", "/proc/kallsyms", **nobody).stdout.startswith("0" * 16)
    assert found["kernel symbols"]["works"] != hidden
