"""Builds libtally into the extension module and adds the static command, so that a wheel needs nothing else."""

import os
import platform
import shutil
import subprocess
import tomllib
from glob import glob
from pathlib import Path

from setuptools import Extension, setup  # type: ignore[import]
from setuptools.command.install import install  # type: ignore[import]

VERSION = tomllib.loads(Path("pyproject.toml").read_text())["project"]["version"]
LIBRARY = sorted(glob("libtally/lib/*.c") + glob(f"libtally/lib/{platform.system().lower()}/*.c"))
CHECKOUT = Path(__file__).resolve().parent.parent


def build_tree() -> Path:
    """What `make dist` would pack."""
    (CHECKOUT / "packaging/dist/make-tree").stat()  # A source distribution has only the library.
    build = Path(os.environ.get("TALLY_BUILD", CHECKOUT / "build"))
    subprocess.run(["cmake", "-S", CHECKOUT, "-B", build, "-G", "Ninja"], check=True)
    for target in ("all", "dist-tree"):
        subprocess.run(["cmake", "--build", build, "--target", target], check=True)
    return next((build / "packaging/dist/tree").iterdir())


class InstallWithCommand(install):  # type: ignore[misc]
    """The command finds its helpers in ../libexec/tally, so both go below the environment's own prefix."""

    def run(self) -> None:
        super().run()
        try:
            tree = Path(os.environ.get("TALLY_TREE") or build_tree())
        except (OSError, subprocess.CalledProcessError) as cause:
            self.warn(f"installing the library alone, since the `tally` command cannot be built here: {cause}")
            return
        for folder in ("bin", "libexec", "share/doc/tally/licences"):
            shutil.copytree(tree / folder, Path(self.install_data, folder), dirs_exist_ok=True)
        shutil.copy(tree / "share/doc/tally/copyright", Path(self.install_data, "share/doc/tally"))


setup(
    cmdclass={"install": InstallWithCommand},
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
