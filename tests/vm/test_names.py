"""`--names`, for arrays of every shape."""

import json

import pytest

from support import build_text, tally

VM = """
%s;
__attribute__((noinline)) long run(const unsigned char *pc) {
    static void *const table[] = {&&inc, &&dbl, &&neg, &&halt};
    long value = 0;
    goto *table[*pc++];
inc: value++; goto *table[*pc++];
dbl: value = value * 2 %% 1001; goto *table[*pc++];
neg: value = -value; goto *table[*pc++];
halt: return value;
}
int main(void) { static unsigned char code[] = {0, 1, 1, 2, 2, 2, 3}; return run(code) == 0; }
"""
NAMES = ["inc", "dbl", "neg", "halt"]


def array(row_type, row, end="", size=""):
    return f"{row_type} ops[{size}] = {{{', '.join(row % name for name in NAMES)}, {end}}}"


ARRAYS = {
    "null at the end": array("const char *", '"%s"', "0"),
    "mostly null": array("const char *", '"%s"', size=256),
    "structures and a null row": array("struct { const char *name; long size, effect; }", '{"%s", 1, 0}', "{0}"),
    "two strings and a null row": array("struct { const char *name, *help; }", '{"%s", "help"}', "{0}"),
    "mostly null structures": array("struct { const char *name; long size; }", '{"%s", 2}', size=64),
    "two dimensions": array("typedef const char *row[2]; row", '{"%s", "help"}', "{0}"),
}


def executions(declaration, *flags, compiler="gcc"):
    program = build_text("named.c", VM % declaration, "-O1", *flags, compiler=compiler)
    result = tally("opcodes", "-q", "--json", "-", "--table", "table", "--names", "ops", program, check=True)
    return {row["name"]: row["executions"] for row in json.loads(result.stdout)["opcodes"]}


@pytest.mark.parametrize("flags", [[], ["-g"], ["-no-pie"]], ids=str)
@pytest.mark.parametrize("shape", ARRAYS)
def test_each_handler_gets_its_own_name(shape, flags):
    assert executions(ARRAYS[shape], *flags) == {"inc": 1, "dbl": 2, "neg": 3, "halt": 1}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_type_decides_where_the_bytes_cannot(compiler):
    twice = array("const char *", '"%s"', '"w", "x", "y", "z"')
    assert executions(twice, "-g", compiler=compiler) == {"inc": 1, "dbl": 2, "neg": 3, "halt": 1}
