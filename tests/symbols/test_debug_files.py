"""Debug information in each place and form that it comes in, and what tally says when it is not there."""

import contextlib
import http.server
import lzma
import re
import shutil
import socket
import threading

import pytest
from symbols.test_lookup import LOOKUP, PROGRAM, names, stripped_copy, symbols

from support import TALLY, build_text, count, require, run

BUSY = """
static volatile int sink;
__attribute__((noinline)) static void spin(void) { for (int i = 0; i < 1000000; i++) sink++; }
int main(void) { spin(); }
"""


def answer(program, question, address, **options):
    result = run(LOOKUP, program, question, input=f"{address:x}\n", check=True, **options)
    return result.stdout.strip(), result.stderr


def damage(program, section):
    """Overwrites the section from its fifth byte on."""
    table = run("readelf", "-SW", program).stdout
    start, size = (int(n, 16) for n in re.search(rf"{re.escape(section)} +\w+ +\w+ (\w+) (\w+)", table).groups())
    with open(program, "r+b") as file:
        file.seek(start + 4)
        file.write(b"\x77" * (size - 4))


def with_mini_debug(program, folder):
    """As Fedora makes it: the functions that are not exported."""
    mini, stripped = folder / "mini", stripped_copy(program, folder)
    run("objcopy", "--only-keep-debug", program, mini, check=True)
    run("objcopy", "-S", "--keep-symbol=hidden", mini, check=True)
    mini.write_bytes(lzma.compress(mini.read_bytes()))
    run("objcopy", f"--add-section=.gnu_debugdata={mini}", stripped, check=True)
    return stripped


def test_mini_debug_symbols_add_to_the_exported_ones(tmp_path):
    program = build_text("program.c", PROGRAM, "-g", "-rdynamic")
    known, stripped = symbols(program), with_mini_debug(program, tmp_path)
    assert names(stripped, [known["hidden"], known["exported"]]) == ["hidden", "exported"]
    damage(stripped, ".gnu_debugdata")
    assert ".gnu_debugdata section is damaged" in run(LOOKUP, stripped, input=f"{known['hidden']:x}\n").stderr


@pytest.mark.parametrize("method", ["zlib", "zlib-gnu", "zstd"])
def test_compressed_dwarf(method, tmp_path):
    program = build_text("program.c", PROGRAM, "-g3", "-O2")
    run("objcopy", f"--compress-debug-sections={method}", program, tmp_path / "small", check=True)
    addresses = "".join(f"{address:x}\n" for address in range(0x1000, 0x1200))
    for question in "lines", "inlined":
        small, plain = (run(LOOKUP, file, question, input=addresses) for file in (tmp_path / "small", program))
        assert small == plain and "program.c:" in small.stdout


@pytest.mark.parametrize("types", ["", "#include <stdio.h>\nFILE file;\n"], ids=["strings", "types"])
@pytest.mark.parametrize("flags", [[], ["--dwarf-5"]], ids=["altlink", "debug_sup"])
def test_dwz_s_common_file_is_found_beside_the_debug_file(flags, types, tmp_path):
    require("dwz")
    source = "static inline int shared_step(int n) { return n * n + 7; }\nint main(int n) { return shared_step(n); }"
    (tmp_path / "bin").mkdir()
    for name in "one", "other":
        shutil.copy(
            build_text("twins.c", types + source, "-O2", "-gdwarf-4", f"-Wl,--build-id=0x{name.encode().hex()}00"),
            tmp_path / "bin" / name,
        )
    program, main = tmp_path / "bin/one", symbols(tmp_path / "bin/one")["main"]
    expected = [answer(program, question, main) for question in ("lines", "inlined")]
    assert expected[1][0].startswith("shared_step\t/")
    run("dwz", *flags, "-m", "common.debug", "-M", "../common.debug", "bin/one", "bin/other", cwd=tmp_path, check=True)
    assert [answer(program, question, main, cwd="/") for question in ("lines", "inlined")] == expected
    (tmp_path / "common.debug").unlink()
    assert "goes on in ../common.debug, which was not found" in answer(program, "lines", main)[1]


@pytest.mark.parametrize(
    ("method", "section", "warning"),
    [
        ("none", ".debug_info", "busy lacks source lines: a unit"),
        ("none", ".debug_line", "busy lacks source lines: a line table"),
        ("zlib", ".debug_info", "busy has no source lines: cannot decompress .debug_info"),
        ("zstd", ".debug_info", "busy has no source lines: cannot decompress .debug_info"),
    ],
)
def test_damaged_dwarf_gets_a_warning(method, section, warning, tmp_path):
    program = tmp_path / "busy"
    run("objcopy", f"--compress-debug-sections={method}", build_text("busy.c", BUSY, "-g"), program, check=True)
    assert count(program, options=["--by", "line"]).report["warnings"] == []
    damage(program, section)
    [said] = count(program, options=["--by", "line"]).report["warnings"]
    assert said.startswith(warning)


def test_missing_split_dwarf_is_reported(tmp_path):
    (tmp_path / "busy.c").write_text(BUSY)
    run("gcc", "-g", "-gsplit-dwarf", "busy.c", "-o", "busy", cwd=tmp_path, check=True)
    main = symbols(tmp_path / "busy")["main"]
    assert answer(tmp_path / "busy", "inlined", main) == ("", "")
    (tmp_path / "busy.dwo").unlink()
    assert ".dwo files are not where" in answer(tmp_path / "busy", "inlined", main)[1]


@pytest.mark.parametrize("fault", ["is from another build", "is truncated"])
def test_a_debug_file_that_cannot_be_used_gets_a_warning(fault, tmp_path):
    program, debug = build_text("busy.c", BUSY, "-g"), tmp_path / "busy.debug"
    stripped = stripped_copy(program, tmp_path)
    run("objcopy", "--only-keep-debug", program, debug, check=True)
    run("objcopy", f"--add-gnu-debuglink={debug}", stripped, check=True)
    other = build_text("busy.c", BUSY, "-g", "-O1")
    debug.write_bytes(debug.read_bytes()[:2000] if fault == "is truncated" else other.read_bytes())
    [said] = count(stripped).report["warnings"]
    assert f"{debug} {fault}" in said


@contextlib.contextmanager
def debuginfod(files):
    """Yields the URL of a server that has these debug files, by build-id, and the paths that it is asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            file = files.get(self.path.split("/")[2])
            body = file.read_bytes() if file else b""
            self.send_response(200 if file else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


@pytest.fixture(params=["library", "program"])
def client(request, tmp_path):
    """The environment for each way of asking. A library that lacks the client's functions leaves the program."""
    require("debuginfod-find")
    environment = {"DEBUGINFOD_CACHE_PATH": tmp_path / "cache", "no_proxy": "127.0.0.1"}
    if request.param == "program":
        # Only tally is to load it, so the program is started through a script.
        empty = build_text("empty.c", "int nothing;", "-shared", name="libdebuginfod.so.1")
        script = tmp_path / "debuginfod-find"
        script.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH= exec {shutil.which("debuginfod-find")} "$@"\n')
        script.chmod(0o755)
        environment |= {"LD_LIBRARY_PATH": empty.parent, "PATH": tmp_path}
    return environment


def test_debuginfod_gives_names_and_lines_once(client, tmp_path):
    program = build_text("busy.c", BUSY, "-g", "-Wl,--build-id=0xabcdef0123456789")
    stripped = stripped_copy(program, tmp_path)
    with debuginfod({"abcdef0123456789": program}) as (url, asked):
        for _ in range(2):
            counted = count(stripped, options=["--by", "line"], env={**client, "DEBUGINFOD_URLS": url})
            first = counted.report["lines"][0]
            assert (first["function"], first["line"], counted.report["warnings"]) == ("spin", 3, [])
    assert asked.count("/buildid/abcdef0123456789/debuginfo") == 1


def test_a_server_that_is_down_gets_one_warning(client, tmp_path):
    stripped = stripped_copy(build_text("busy.c", BUSY, "-g"), tmp_path)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        counted = count(stripped, env={**client, "DEBUGINFOD_URLS": f"http://127.0.0.1:{deaf.getsockname()[1]}"})
    assert counted.report["warnings"] == [
        "debug information is missing: cannot ask the servers in DEBUGINFOD_URLS: Connection refused"
    ]


def hints(*command, **options):
    return [note for note in count(*command, **options).report["notes"] if "names" in note]


def test_costly_nameless_code_gets_a_hint(tmp_path):
    program = build_text("busy.c", BUSY, "-g")
    assert hints(program) == hints("/bin/true") == []
    assert hints(stripped_copy(program, tmp_path)) == ["stripped is stripped: for its names, run a build that is not."]


@pytest.mark.parametrize(("program", "package"), [("gzip", "gzip"), ("sha1sum", "coreutils")])
def test_the_hint_names_the_package(program, package):
    require("dpkg", program)
    with open(TALLY, "rb") as data:
        found = hints(program, stdin=data, env={"TALLY_DEBUG_DIRECTORY": "/nowhere"})
    assert found == [f"{program} is stripped: for its names, install {package}-dbgsym, or set DEBUGINFOD_URLS."]


def test_the_hint_names_the_runtime_s_flag():
    require("node")
    script = "let s = 0; for (let i = 0; i < 1e8; i++) s ^= i"
    assert "Generated code has no names: for those, run node with --perf-basic-prof." in hints("node", "-e", script)


def test_the_systems_debug_information_is_kept_decompressed(tmp_path):
    def lines(store):
        options = ["--repeatable", "--by", "line"]
        return count("/bin/true", options=options, env={"TALLY_TRANSLATIONS": store}).report["lines"]

    expected, store = lines("off"), tmp_path / "store"
    if not any("libc-start" in (row["file"] or "") for row in expected):
        pytest.skip("glibc's debug information is not installed")
    count("/bin/true", options=["--repeatable"], env={"TALLY_TRANSLATIONS": store})
    translations = set(store.glob("*.tally"))
    assert lines(store) == expected
    kept = {path: path.stat().st_ino for path in set(store.glob("*.tally")) - translations}
    if not kept:
        pytest.skip("glibc's debug information is not compressed")
    assert lines(store) == expected
    assert kept == {path: path.stat().st_ino for path in kept}
    for path in kept:
        path.write_bytes(bytes(path.stat().st_size))
    assert lines(store) == expected
