"""A benchmark must not report a time for a run that went wrong."""

import pytest

from support import ROOT, run


@pytest.mark.parametrize(("tool", "status"), [("env", 0), ("echo", 1), ("false", 1)])
def test_a_tool_that_changes_the_outcome_fails(tool, status):
    result = run(ROOT / "bench/measure", "--set", "startup", "--only", "true", f"tool={tool}")
    assert (result.status, "FAIL" in result.stdout) == (status, status == 1)
