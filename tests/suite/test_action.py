"""action.yml and the workflows in docs/ci.md: linted, and their steps run as GitHub would run them."""

import hashlib
import os
import platform
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from suite.projects import Project
from support import BUILD, ROOT, require, run

yaml = pytest.importorskip("yaml")

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOWS = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
TOOLS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tally"


class Runner:
    def __init__(self, folder):
        self.folder = folder
        self.path = f"{BUILD}:{os.environ['PATH']}"

    def env(self, workspace, event):
        return {
            **{f"GITHUB_{name}": self.folder / name for name in ("STEP_SUMMARY", "OUTPUT", "PATH")},
            "GITHUB_ACTION_PATH": ROOT,
            "GITHUB_ACTOR": "tests",
            "GITHUB_EVENT_NAME": event,
            "GITHUB_SERVER_URL": self.folder.as_uri(),
            "GITHUB_SHA": run("git", "rev-parse", "HEAD", cwd=workspace).stdout.strip(),
            "RUNNER_TEMP": self.folder,
            "PATH": self.path,
        }

    def step(self, step, workspace, event, context=None, **env):
        def expand(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: context[found[1]], text)

        env = {
            **self.env(workspace, event),
            **{name: expand(text) for name, text in step.get("env", {}).items()},
            **env,
        }
        folder = workspace / expand(step.get("working-directory", "."))
        return run("bash", "-eo", "pipefail", "-c", step["run"], cwd=folder, env=env)

    def action(self, workspace, event, inputs=None, steps=slice(None), **env):
        context = {
            f"inputs.{name}": (inputs or {}).get(name, row.get("default", "")) for name, row in ACTION["inputs"].items()
        }
        context |= {"github.action_repository": "owner/tally", "github.action_ref": "v1.2.3"}
        for step in ACTION["runs"]["steps"][steps]:
            if (result := self.step(step, workspace, event, context, **env)).status != 0:
                break
        return result

    @property
    def summary(self):
        return (self.folder / "STEP_SUMMARY").read_text()


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


def test_actionlint_accepts_the_action_and_every_workflow(tmp_path):
    """It checks an action through the workflows that use it."""
    actionlint = shutil.which("actionlint", path=f"{os.environ['PATH']}:{TOOLS}/actionlint/bin")
    if actionlint is None:
        pytest.skip("actionlint is not installed; `make lint` installs it from conda-forge")
    project = Project(tmp_path)
    shutil.copytree(ROOT / ".github", tmp_path / ".github")
    shutil.copy(ROOT / "action.yml", tmp_path)
    for number, workflow in enumerate(WORKFLOWS):
        project.write(f".github/workflows/docs-{number}.yml", re.sub(r"OWNER/tally@\S+", "./", workflow))
    assert run(actionlint, cwd=tmp_path).outcome == (0, "")


def test_it_uses_nothing_that_a_fork_lacks():
    assert not re.search(r"\b(vars|secrets)\.|github\.token", WORKFLOWS[0] + (ROOT / "action.yml").read_text())


def check_out_merge(project, turns):
    """As actions/checkout leaves it: one commit, the merge into a target that has changed its own work since."""
    project.write("turns.txt", "1000")
    project.write("more.txt", "0")
    project.suite(app='./turns "$(($(cat turns.txt) + $(cat more.txt)))"')
    project.commit()
    project.git("switch", "--create", "change")
    project.write("turns.txt", str(turns))
    project.commit()
    project.git("switch", "main")
    project.write("more.txt", "100000")
    project.commit()
    project.git("merge", "--no-ff", "--message", "Merge", "change")
    project.git("clone", "--depth", "1", project.folder.as_uri(), project.folder.parent / "workspace")
    return project.folder.parent / "workspace"


@pytest.mark.parametrize(("turns", "status", "verdict"), [(1000, 0, "passed"), (50000, 1, "failed")])
def test_a_pull_request(project, runner, turns, status, verdict):
    workspace = check_out_merge(project, turns)
    assert runner.action(workspace, "pull_request").status == status
    assert f"### The gate {verdict}" in runner.summary
    outputs = dict(line.split("=", 1) for line in (runner.folder / "OUTPUT").read_text().splitlines())
    assert outputs.keys() == ACTION["outputs"].keys()
    assert all(map(os.path.exists, outputs.values()))


def test_a_command_has_a_limit_unasked(project, runner):
    workspace = check_out_merge(project, 9000)
    inputs = {"build": "cp turns.txt 'built file'", "command": "xargs -a 'built file' ./turns\n"}
    assert runner.action(workspace, "pull_request", inputs).status == 1
    assert runner.action(workspace, "pull_request", {**inputs, "fail-above": "50% loads=1%"}).status == 0
    assert runner.action(workspace, "pull_request", {**inputs, "build": "false"}).status == 2
    assert "could not finish" in runner.summary


def test_another_checkout_than_the_merge_is_refused(project, runner):
    result = runner.action(check_out_merge(project, 1000), "pull_request", GITHUB_SHA="0" * 40)
    assert (result.status, "merge commit" in result.stdout) == (2, True)


def test_two_jobs_push_one_history(project, runner, tmp_path):
    _, fetch, action, push = yaml.safe_load(WORKFLOWS[1])["jobs"]["record"]["steps"]
    project.git("branch", "tally-history", project.git("commit-tree", "-m", "History", project.git("mktree")))
    for turns in (1000, 2000):
        project.suite(app=turns)
        project.commit()
        project.git("clone", project.folder, workspace := tmp_path / str(turns))
        assert runner.step(fetch, workspace, "push").status == 0
        assert runner.action(workspace, "push", action["with"]).status == 0
    assert [runner.step(push, tmp_path / name, "push").status for name in ("1000", "2000")] == [0, 0]
    project.git("worktree", "add", ".tally-history", "tally-history")
    assert [point["change"] for point in project.json("history")["app"]["points"]] == [None, 2000]


@pytest.mark.parametrize("is_intact", [True, False])
def test_a_release_is_downloaded_and_checked(project, runner, tmp_path, is_intact):
    require("curl")
    (release := tmp_path / "owner/tally/releases/download/v1.2.3").mkdir(parents=True)
    name = f"tally-1.2.3-linux-{platform.machine()}"
    with tarfile.open(archive := release / f"{name}.tar.gz", "w:gz") as file:
        file.add(project.folder / "turns", f"{name}/bin/tally")
    digest = hashlib.sha256(archive.read_bytes() if is_intact else b"").hexdigest()
    (release / "SHA256SUMS").write_text(f"{digest}  {archive.name}\n{digest}  tally.deb\n")
    runner.path = "/usr/bin:/bin"
    if shutil.which("tally", path=runner.path):
        pytest.skip("the system has a tally of its own")
    assert (runner.action(project.folder, "push", steps=slice(1)).status == 0) == is_intact
    assert (tmp_path / "tally/bin/tally").exists() == (tmp_path / "PATH").exists() == is_intact
