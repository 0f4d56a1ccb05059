"""app.c, and the arithmetic of its costs."""

from pathlib import Path

import pytest

from support import build, require, tally

SOURCE = Path(__file__).with_name("app.c")
LIBRARY = SOURCE.parent / "vendor" / "library.h"


def program(*flags, compiler="gcc"):
    require(compiler)
    whole_functions = ["-fno-ipa-cp"] if compiler == "gcc" else []
    return build(SOURCE, "-O2", "-g", *whole_functions, *flags, compiler=compiler)


def save(path, command, *options):
    assert tally("count", "-q", "-o", path, *options, "--", command).status == 0
    return path


def line(mark, source=SOURCE):
    (number,) = (i for i, text in enumerate(source.read_text().splitlines(), 1) if text.endswith(f"// {mark}"))
    return number


def rounds(count):
    """Equals the instructions of that many rounds, with the few that set them up."""
    return pytest.approx(2 * count + 10, abs=10)
