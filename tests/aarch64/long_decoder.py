"""The decoder agrees with binutils on large programs, and on random words."""

import random

import pytest

from aarch64.disassembly import disagreements
from aarch64.guest import system_root


@pytest.mark.parametrize("pattern", ["usr/lib/*/libc.so.6", "usr/bin/python3", "usr/lib/gcc/*/*/cc1"])
def test_real_code(pattern):
    compared, wrong = disagreements("-d", next(system_root().glob(pattern)))
    assert wrong == {}
    assert compared > 50_000


def test_random_words(tmp_path):
    (tmp_path / "words").write_bytes(random.Random(1).randbytes(4 * 400_000))
    compared, wrong = disagreements("-D", "-b", "binary", "-m", "aarch64", tmp_path / "words")
    assert wrong == {}
    assert compared > 100_000
