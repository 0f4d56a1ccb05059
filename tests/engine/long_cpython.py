"""CPython's own tests pass under tally wherever they pass bare. `make test-cpython` runs this file."""

from xml.etree import ElementTree

import pytest

from support import TALLY, run


def passing_tests(prefix, module, folder):
    folder.mkdir()
    run(*prefix, "/usr/bin/python3", "-m", "test", "--junit-xml", folder / "results", module, cwd=folder, timeout=3000)
    cases = ElementTree.parse(folder / "results").iter("testcase")
    return {case.get("name") for case in cases if not {"error", "failure", "skipped"} & {part.tag for part in case}}


@pytest.mark.parametrize("module", ["test_signal", "test_threading", "test_subprocess", "test_os"])
def test_module(module, tmp_path):
    bare = passing_tests([], module, tmp_path / "bare")
    counted = passing_tests([TALLY, "count", "-q", "--"], module, tmp_path / "counted")
    assert len(bare) > 40
    assert not bare - counted, sorted(bare - counted)
