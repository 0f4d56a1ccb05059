"""`tally handlers`. The expected code comes from llvm-objdump, and the expected names from the runtimes themselves."""

import html.parser
import json
import os
import re

import pytest

from support import build_text, require, run, tally
from support.interpreters import OPCODES, STYLES, runtime, stack_vm

FREESTANDING = ("-DFREESTANDING", "-ffreestanding", "-nostdlib", "-Wl,-e,interpret")
TARGETS = {
    "x86-64": ("x86-64", "gcc"),
    "x86-64-fixed": ("x86-64", "gcc", "-fno-pie", "-no-pie"),
    "x86-64-clang": ("x86-64", "clang"),
    "aarch64": ("AArch64", "aarch64-linux-gnu-gcc"),
    "aarch64-clang": ("AArch64", "clang", "--target=aarch64-linux-gnu", "-fuse-ld=lld"),
    "ppc32": ("PowerPC", "powerpc-linux-gnu-gcc"),
    "ppc32-fixed": ("PowerPC", "powerpc-linux-gnu-gcc", "-fno-pie", "-no-pie"),
    "ppc64le-clang": ("PowerPC64", "clang", "--target=powerpc64le-linux-gnu", "-fuse-ld=lld"),
}
# How objdump writes an instruction that loads, one that stores, and a jump or call through a register or memory.
SYNTAX = {
    "x86-64": (
        r"(?!lea|nop|mov\w* \w+ ptr).*\[|pop|ret",
        r"(?!cmp|test|nop|jmp|imul)\w+ \w+ ptr \[|push|call",
        r"(jmp|call) [rq]",
    ),
    "AArch64": (r"ld", r"st", r"bl?r "),
    "PowerPC": (r"l[bhwd]", r"st", r"bctr"),
    "PowerPC64": (r"l[bhwd]", r"st", r"bctr"),
}


def handlers(*arguments):
    report = json.loads(tally("handlers", "--json", "-", *arguments, check=True).stdout)
    return report, {handler["name"]: handler for handler in report["handlers"]}


def disassemble(binary, architecture):
    require("llvm-objdump")
    syntax = ["--x86-asm-syntax=intel"] if architecture == "x86-64" else []
    text = run("llvm-objdump", "-d", "--no-show-raw-insn", *syntax, binary, check=True).stdout
    return {int(address, 16): " ".join(rest.split()) for address, rest in re.findall(r"(?m)^ *(\w+): +\t(.*)", text)}


def source_of(handler):
    return {line.get("source") for line in handler["code"]}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("target", TARGETS)
def test_lists_a_small_vm(target, style):
    architecture, compiler, *flags = TARGETS[target]
    require(*(["ld.lld"] if "-fuse-ld=lld" in flags else []))
    binary = stack_vm(style, *FREESTANDING, *flags, compiler=compiler)
    where = ["--loop", "interpret"] if style == "SWITCH" else ["--table", "dispatch_table"]
    report, found = handlers(*where, "--names", "opcode_names", binary)
    assert report["binaries"][0]["architecture"] == architecture
    assert [name for name in found if name != "none"] == OPCODES

    code = disassemble(binary, architecture)
    loads, stores, indirect = SYNTAX[architecture]
    for name in OPCODES:
        handler = found[name]
        texts = [code[line["address"]] for line in handler["code"]]
        assert handler["instructions"] == len(texts) == len({line["address"] for line in handler["code"]})
        assert handler["loads"] == sum(bool(re.match(loads, text)) for text in texts), name
        assert handler["stores"] == sum(bool(re.match(stores, text)) for text in texts), name
        assert handler["dispatches"] == any(re.match(indirect, text) for text in texts) == (name != "halt")

    assert "*++sp = machine->variables[*pc++];" in source_of(found["load"])
    assert "*++sp = machine->variables[*pc++];" not in source_of(found["store"])
    assert {"*sp *= *sp;", "*sp /= 7;", "*sp ^= 0x55;"} <= source_of(found["unary"])
    assert any("gc_sweep" in line["text"] for line in found["collect"]["code"])
    assert "*cell = 0;" not in source_of(found["collect"])


@pytest.mark.parametrize("target", ["x86-64", "aarch64", "ppc32"])
def test_a_straight_handler_is_all_up_to_its_dispatch(target):
    architecture, compiler = TARGETS[target]
    binary = stack_vm("COMPUTED_GOTO", *FREESTANDING, compiler=compiler)
    handler = handlers("--prefix", "op_", binary)[1]["add"]
    code = disassemble(binary, architecture)
    path = [handler["address"]]
    while not re.match(SYNTAX[architecture][2], code[path[-1]]):
        jump = re.match(r"(?:jmp|b) (0x\w+)", code[path[-1]])
        path.append(int(jump[1], 16) if jump else min(address for address in code if address > path[-1]))
    assert [line["address"] for line in handler["code"]] == path
    assert handler["shortest"]["instructions"] == len(path)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_prefix_is_enough(compiler, level, style):
    """Clang misplaces labels, and drops some."""
    binary = stack_vm(style, *FREESTANDING, level, compiler=compiler)
    found = handlers("--prefix", "op_", binary)[1]
    named = {handler["opcode"]: name for name, handler in found.items() if not name.startswith("#")}
    assert named.items() <= dict(enumerate(OPCODES, 1)).items()
    assert len(named) >= len(OPCODES) - (compiler == "clang")


def test_cpp_names_and_shared_handlers():
    source = """struct Vm { int run(const char *pc); };
        int Vm::run(const char *pc) {
            static void *table[] = {&&do_stop, &&do_step, &&do_walk};
            int steps = 0;
            goto *table[*pc++];
            do_step: do_walk: steps++; goto *table[*pc++];
            do_stop: return steps;
        }
        int main(int, char **argv) { return Vm().run(argv[0]); }"""
    binary = build_text("vm.cpp", source, "-O1", "-g")
    found = handlers("--table", "table", "--loop", "Vm::run", "--prefix", "do_", "--opcode", "walk", binary)[1]
    assert [sorted(name.split("|")) for name in found] == [["step", "walk"]]


def test_two_builds_differ_only_where_the_code_does():
    old, new = stack_vm("TAIL_CALLS"), stack_vm("TAIL_CALLS", "-DCHECKED")
    found = handlers("--prefix", "op_", old, new)[1]
    assert [name for name, handler in found.items() if handler["differs"]] == ["add"]
    assert found["add"]["new"]["stores"] == found["add"]["old"]["stores"] + 1
    assert any(found[name]["old"]["address"] != found[name]["new"]["address"] for name in found)

    text = tally("handlers", "--prefix", "op_", "--changed", old, new, check=True).stdout
    assert re.search(r" [>|] .* xor ", text)
    assert "machine->heap[0] ^= sp[0];" in text
    assert "jump_if" not in text


@pytest.mark.parametrize("target", ["x86-64", "x86-64-fixed", "aarch64", "ppc32-fixed", "ppc64le-clang"])
def test_code_and_data_that_only_moved_are_the_same(target):
    source = """char padding[PADDING] = {1};
        const char constants[PADDING] = {1};
        long counter = 1;
        extern long (*const table[])(int);
        long get(int next) { return table[next](counter); }
        long set(int next) { counter = next * STEP; return (long)&counter; }
        long (*const table[])(int) = {get, set};"""
    _, compiler, *flags = TARGETS[target]
    require(compiler)
    options = ["-O2", "-nostdlib", "-fno-toplevel-reorder" if "gcc" in compiler else "-fno-pie", "-Wl,-e,get", *flags]
    old, new = (
        build_text("moved.c", source, *options, f"-DPADDING={padding}", f"-DSTEP={step}", compiler=compiler)
        for padding, step in ((24, 1001), (70000, 1003))
    )
    found = handlers("--table", "table", old, new)[1]
    assert not found["get"]["differs"]
    assert sum(line["differs"] for line in found["set"]["new"]["code"]) == 1


def test_each_build_shows_its_own_source(tmp_path):
    source = "int a(void) { return %d; }\nint b(void) { return 0; }\nint (*table[])(void) = {a, b};\nint main() {}"
    for name, number in (("old", 11), ("new", 22)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "vm.c").write_text(source % number)
        (tmp_path / "vm.c").write_text(source % number)
        run("gcc", "-g", "vm.c", "-o", f"{name}/vm", cwd=tmp_path, check=True)
    binaries = ["--table", "table", tmp_path / "old/vm", tmp_path / "new/vm"]
    found = handlers("--source-dir", tmp_path / "old", "--source-dir", tmp_path / "new", *binaries)[1]
    assert "11" in found["a"]["old"]["code"][0]["source"] and "22" in found["a"]["new"]["code"][0]["source"]
    os.utime(tmp_path / "old/vm", (0, 0))
    report, found = handlers(*binaries)
    assert ["old/vm, so its text is left out" in note for note in report["notes"]] == [True]
    assert found["a"]["old"]["code"][0]["source"] is None and "22" in found["a"]["new"]["code"][0]["source"]


def test_two_architectures_side_by_side():
    binaries = [stack_vm("SWITCH", *FREESTANDING, compiler=name) for name in ("gcc", "powerpc-linux-gnu-gcc")]
    text = tally("handlers", "--prefix", "OP_", "--opcode", "add", *binaries, check=True).stdout
    assert re.search(r"mov .* \| .*lwz", text)


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.ids, self.text = set(), set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links |= {value for name, value in attrs if name in ("href", "src")}
        self.ids |= {f"#{value}" for name, value in attrs if name == "id"}

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    source = r"""const char *names[] = {"<script>alert(1)</script>&amp;", "\xff\x1b[2J"};
        int first(int x) { return x < 3; /* <img src=x> */ }
        int second(int x) { return x * 3; }
        int (*table[])(int) = {first, second};
        int main(int argc, char **argv) { return table[argc](argc); }"""
    binary = build_text("odd.c", source, "-O1", "-g")
    result = tally("handlers", "--table=table", "--names=names", "--html", tmp_path / "page.html", binary, binary)
    page = Page((tmp_path / "page.html").read_text())
    assert not page.tags & {"script", "img", "link"}
    assert page.links and page.links <= page.ids
    assert "<script>alert(1)</script>" in page.text and "<img src=x>" in page.text and "&amp;" in page.text
    assert result.status == 0 and "\x1b" not in result.stdout
    assert len(handlers("--table=table", "--names=names", binary)[1]) == 2


def test_cpython_with_source():
    python = runtime("python/bin/python3")
    script = "import dis, json; print(json.dumps(dis._all_opmap))"
    numbers = json.loads(run(python, "-c", script, check=True).stdout)
    report, found = handlers("--source-dir", runtime("python/include/python3.*"), python)
    assert report["binaries"][0]["runtime"] == "CPython"
    named = {name: handler["opcode"] for name, handler in found.items() if not name.startswith("#")}
    assert named == {name: number for name, number in numbers.items() if number < 256}

    code = found["LOAD_FAST"]["code"]
    assert code[0]["file"].endswith("generated_cases.c.h")
    assert any("ob_refcnt" in (line.get("source") or "") for line in code)  # Py_INCREF, from the installed headers
    assert any("generated_cases.c.h" in note for note in report["notes"])
    assert found["BINARY_OP"]["shared_instructions"] > 0
    whole = handlers("--shared", "--opcode", "BINARY_OP", python)[1]["BINARY_OP"]
    assert whole["instructions"] == found["BINARY_OP"]["instructions"] + found["BINARY_OP"]["shared_instructions"]


def test_beam():
    beam = runtime("erlang/lib/erlang/erts-*/bin/beam.smp")
    found = handlers(beam)[1]
    assert sum(len(name.split("|")) for name in found) == 476
    assert found["move_xx"]["stores"] == 1 and found["move_xx"]["dispatches"]
    assert any("erts_garbage_collect" in line["text"] for line in found["test_heap_It"]["code"])


def test_lua_names_are_those_of_its_compiler():
    require("gdb")
    names = run("gdb", "-batch", "-ex", "print *(char **)&opnames@83", runtime("lua/bin/luac"), check=True).stdout
    assert list(handlers("--summary", runtime("lua/bin/lua"))[1]) == re.findall(r'"(\w+)"', names)


def test_ruby_is_found_in_its_library():
    ruby = runtime("ruby/bin/ruby")
    names = run(ruby, "--disable-gems", "-e", "puts RubyVM::INSTRUCTION_NAMES", check=True).stdout.split()
    report, found = handlers("--summary", ruby)
    assert "libruby" in report["binaries"][0]["path"]
    assert sorted(part for name in found for part in name.split("|")) == sorted(names)
    assert found["opt_plus"]["opcode"] == names.index("opt_plus")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "describe your own interpreter with --table"),
        (["--table", "missing"], "no table named 'missing'"),
        (["--table", "opcode_names"], "holds no pointers to code"),
        (["--loop", "missing"], "no function named 'missing'"),
        (["--loop", "gc_sweep"], "has no jump table"),
        (["--prefix", "missing_"], "begin with 'missing_'"),
        (["--prefix", "op_", "--names", "missing"], "no array named 'missing'"),
        (["--prefix", "op_", "--opcode", "missing"], "no opcode matches 'missing'"),
        (["--prefix", "op_", "--changed"], "needs two binaries"),
        (["--prefix", "op_", "--format", "pdf"], "'pdf' is not one of"),
    ],
)
def test_bad_options(flags, message):
    result = tally("handlers", *flags, stack_vm("COMPUTED_GOTO"))
    assert (result.status, result.stdout) == (2, "")
    assert message in result.stderr


def test_bad_files(tmp_path):
    (tmp_path / "cut").write_bytes(stack_vm("SWITCH").read_bytes()[:3000])
    (tmp_path / "shim").write_text("#!/bin/sh\nexec python3\n")
    for arguments, message in [
        (["--loop=interpret", stack_vm("SWITCH", "-s")], "is stripped"),
        (["--loop=interpret", stack_vm("SWITCH", "-c")], "link it first"),
        (["--loop=interpret", tmp_path / "cut"], "cut is truncated: it has 3000 of its"),
        ([tmp_path / "cut"], "cut is truncated"),
        ([__file__], "not an ELF file"),
        ([tmp_path / "shim"], "shim is a script"),
        ([tmp_path / "absent"], "No such file"),
    ]:
        result = tally("handlers", *arguments)
        assert result.status == 2 and message in result.stderr
