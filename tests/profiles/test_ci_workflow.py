"""The steps of the workflow in docs/ci.md that follow the checkout, run as they are written."""

import os
import re
import textwrap

import pytest

from support import BUILD, ROOT, run

WORKFLOW = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1]
SOURCE = """\
volatile unsigned sum;
int main(void) {
    for (unsigned i = 0; i < TURNS; i++) {
        sum += i;
EXTRA    }
}
"""


@pytest.fixture
def step(tmp_path):
    def run_step(name):
        script = re.search(rf"- name: {name}\n.*?run: \|\n((?: {{10}}[^\n]*\n)+)", WORKFLOW, re.DOTALL)
        env = {"PATH": f"{BUILD}:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": tmp_path / "summary"}
        return run("sh", "-ec", textwrap.dedent(script[1]), cwd=tmp_path, env=env)

    return run_step


def check_out_merge(folder, extra):
    """As actions/checkout leaves it: a shallow clone of the merge into a target that has doubled its work since."""
    origin = folder / "origin"
    origin.mkdir()

    def git(*arguments):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments, cwd=origin, check=True)

    def commit(name, text):
        (origin / name).write_text(text)
        git("add", name)
        git("commit", "--allow-empty", "-m", name)

    git("init", "-b", "main")
    commit("Makefile", "app: CPPFLAGS = -DTURNS=100000\napp:\n")
    commit("app.c", SOURCE.replace("EXTRA", ""))
    git("switch", "-c", "change")
    commit("app.c", SOURCE.replace("EXTRA", extra))
    git("switch", "main")
    commit("Makefile", "app: CPPFLAGS = -DTURNS=200000\napp:\n")
    git("merge", "--no-ff", "-m", "merge", "change")
    depth = re.search(r"fetch-depth: (\d+)", WORKFLOW)[1]
    git("clone", "--depth", depth, origin.as_uri(), folder / "head")


def test_it_uses_nothing_that_a_fork_lacks():
    assert not re.search(r"\b(vars|secrets)\.", WORKFLOW)


@pytest.mark.parametrize(("extra", "status", "verdict"), [("", 0, "passed"), ("        sum ^= 5;\n", 1, "failed")])
def test_workflow(tmp_path, step, extra, status, verdict):
    check_out_merge(tmp_path, extra)
    assert step("Check out the base").status == 0
    assert step("Build both").status == 0
    assert step("Compare").status == status
    assert f"### The gate {verdict}" in (tmp_path / "summary").read_text()
    assert ("head/app.c:5" in step("Find the lines").stdout) == bool(extra)
