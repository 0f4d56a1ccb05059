from pathlib import Path

import pytest

from support import build, require


@pytest.fixture(scope="session")
def scenes():
    """Linked statically, since Valgrind adds a library of its own to any other program."""
    require("valgrind")  # for its header
    return build(Path(__file__).with_name("scenes.c"), "-O1", "-g", "-static", "-pthread")
