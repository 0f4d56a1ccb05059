"""The steps of the workflow in docs/ci.md that follow the checkouts, run as they are written."""

import os
import re
import textwrap

import pytest

from support import BUILD, ROOT, run

SOURCE = """\
volatile unsigned sum;
int main(void) {
    for (unsigned i = 0; i < 100000; i++) {
        sum += i;
EXTRA    }
}
"""


@pytest.fixture
def step(tmp_path):
    def run_step(name):
        script = re.search(
            rf"- name: {name}\n.*?run: \|\n((?: {{10}}[^\n]*\n)+)", (ROOT / "docs/ci.md").read_text(), re.DOTALL
        )
        env = {"PATH": f"{BUILD}:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": tmp_path / "summary"}
        return run("sh", "-ec", textwrap.dedent(script[1]), cwd=tmp_path, env=env)

    return run_step


@pytest.mark.parametrize(("extra", "status", "verdict"), [("", 0, "passed"), ("        sum ^= 5;\n", 1, "failed")])
def test_workflow(tmp_path, step, extra, status, verdict):
    for folder, line in ("base", ""), ("head", extra):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "Makefile").write_text("app:\n")
        (tmp_path / folder / "app.c").write_text(SOURCE.replace("EXTRA", line))
    assert step("Build both").status == 0
    assert step("Compare").status == status
    assert f"### The gate {verdict}" in (tmp_path / "summary").read_text()
    assert ("head/app.c:5" in step("Find the lines").stdout) == bool(extra)
