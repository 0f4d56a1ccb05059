import pytest
from lines.app import program, save


@pytest.fixture(scope="session", params=["gcc", "clang"])
def profile(request, tmp_path_factory):
    """Of app.c, with its call graph."""
    return save(tmp_path_factory.mktemp("lines") / "app.tally", program(compiler=request.param), "--calls")
