"""Builds libtally into the extension module, so that a wheel needs no other library."""

import platform
import tomllib
from glob import glob
from pathlib import Path

from setuptools import Extension, setup  # type: ignore[import]

VERSION = tomllib.loads(Path("pyproject.toml").read_text())["project"]["version"]
LIBRARY = sorted(glob("libtally/lib/*.c") + glob(f"libtally/lib/{platform.system().lower()}/*.c"))

setup(
    ext_modules=[
        Extension(
            "tally._native",
            sources=["native.c", *LIBRARY],
            include_dirs=["libtally", "libtally/include"],
            define_macros=[("_GNU_SOURCE", "1"), ("Py_LIMITED_API", "0x030b0000"), ("TALLY_VERSION", f'"{VERSION}"')],
            extra_compile_args=["-fvisibility=hidden"],
            py_limited_api=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
