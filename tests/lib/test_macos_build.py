"""The macOS build compiles and links, by way of zig. Nothing here runs it."""

import ctypes.util
import re
import struct

from support import BUILD, ROOT, run
from support.library import find_zig

ARM64, EXECUTABLE, LIBRARY = 0x0100000C, 2, 6


def make_tool(path, *command):
    path.write_text(f'#!/bin/sh\nexec {" ".join(command)} "$@"\n')
    path.chmod(0o755)
    return path


def add_sqlite_and_stb(sdk):
    """zig has libSystem alone. A Mac also has SQLite, which a linker needs only a list of the names of."""
    for name in ["stb", "sqlite3.h"]:
        (sdk / name).unlink(missing_ok=True)
        (sdk / name).symlink_to(f"/usr/include/{name}")
    library = run("gcc", f"-print-file-name={ctypes.util.find_library('sqlite3')}").stdout.strip()
    names = ", ".join(f"_{name}" for name in re.findall(r"sqlite3_\w+", run("nm", "-D", library, check=True).stdout))
    (sdk / "libsqlite3.tbd").write_text(
        "--- !tapi-tbd\ntbd-version: 4\ntargets: [ arm64-macos ]\ninstall-name: '/usr/lib/libsqlite3.dylib'\n"
        f"exports:\n  - targets: [ arm64-macos ]\n    symbols: [ {names} ]\n...\n"
    )


def mach_header(path):
    magic, cpu, _, kind = struct.unpack("<4I", path.read_bytes()[:16])
    assert magic == 0xFEEDFACF
    return cpu, kind


def test_stat_doctor_and_libtally_link():
    zig, folder = find_zig(), BUILD / "tests" / "macos"
    sdk = folder / "sdk"
    sdk.mkdir(parents=True, exist_ok=True)
    add_sqlite_and_stb(sdk)
    settings = {
        "CMAKE_SYSTEM_NAME": "Darwin",
        "CMAKE_C_COMPILER": make_tool(sdk / "cc", zig, "cc", "-target", "aarch64-macos", f"-L{sdk}"),
        "CMAKE_AR": make_tool(sdk / "ar", zig, "ar"),
        "CMAKE_RANLIB": make_tool(sdk / "ranlib", zig, "ranlib"),
        "CMAKE_INSTALL_NAME_TOOL": "/bin/true",
        "CMAKE_BUILD_TYPE": "None",
        "STB_INCLUDE": sdk,
        "TALLY_WERROR": "ON",
    }
    env = {"ZIG_GLOBAL_CACHE_DIR": folder / "cache", "ZIG_LOCAL_CACHE_DIR": folder / "cache"}
    options = [f"-D{name}={value}" for name, value in settings.items()]
    run("cmake", "-S", ROOT, "-B", folder, "-GNinja", *options, env=env, check=True, timeout=300)
    built = run("ninja", "-C", folder, "-k0", "-j2", env=env, timeout=600)
    assert built.status == 0, built.stdout
    assert mach_header(folder / "tally") == (ARM64, EXECUTABLE)
    assert mach_header(folder / "libtally.dylib") == (ARM64, LIBRARY)
    for example in (ROOT / "examples").glob("*.c"):
        run(sdk / "cc", "-I", ROOT / "include", example, folder / "libtally.a", "-o", sdk / "x", env=env, check=True)
