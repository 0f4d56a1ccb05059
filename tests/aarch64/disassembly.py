"""Compares the engine's decoder with what binutils prints for the same words."""

import re

from aarch64.guest import PROGRAMS
from support import ROOT, build, require, run

OBJDUMP = "aarch64-linux-gnu-objdump"
LINE = re.compile(r"^ *(\w+):\t(\w{8}) \t([a-z][\w.]*)\t?([^<\n/;]*)", re.MULTILINE)
REGISTER = re.compile(r"\b(?:[xw](\d\d?)|w?sp)\b")
LOAD, STORE, PREFETCH, ATOMIC, DIVISION = 0x10, 0x20, 0x40, 0x80, 0xC0
SP, LR = 1 << 31, 1 << 30

# In the order of enum counts_ending.
ENDINGS = ["", "b", r"bc?\..*|[ct]bn?z", "bl", "br(a[ab]z?)?", "blr(a[ab]z?)?", "ret(a[ab])?", "svc"]
# The first that fits decides; see docs/events.md.
SHAPES = {
    "prf.*": PREFETCH,
    "d[ms]b|p?ssbb": ATOMIC,
    "stl?x[rp][bh]?": STORE | ATOMIC,
    "(cas|swp|(ld|st)(add|clr|eor|set|[su]m(ax|in))).*": LOAD | STORE | ATOMIC,
    "[suf]divr?|fsqrt": DIVISION,
    "cpyf?[pme].*": LOAD | STORE,
    "ld.*": LOAD,
    "st.*|setg?[pme]t?n?": STORE,
}
# Their first operand is a general register that they only read.
ONLY_READ = "st.*|cm[pn]|tst|ccm[pn]|[ct]bn?z|b.?r.*|ret.*|rmif|setf.*|cterm..|cmpp|wf.t"
# They have registers that they do not name, or fields that the decoder takes for registers to be safe.
INEXACT = "[su]mulh|.*64b.*|cas.*|(pac|aut|xpac).*|reta.|ld.x?[rp].*|stl?x.*|cpy.*|set.*|hint|msr|sys.*"


def registers_in(text):
    return sum({1 << int(number) if number else SP for number in REGISTER.findall(text)})


def shape_of(name, operands):
    if name == "dc":
        return STORE if "zva" in operands else 0
    return next((shape for pattern, shape in SHAPES.items() if re.fullmatch(pattern, name)), 0)


def faults_of(name, operands, decoded):
    # The engine never borrows sp, or the registers that choose a slice of a matrix.
    operands = re.sub(r"\[w1[2-5]\b" + "|, sp" * (name in ("addpl", "addvl", "pacga")), "", operands)
    shape, ending, used, written, named = decoded
    wanted_ending = next((i for i, pattern in enumerate(ENDINGS) if re.fullmatch(pattern, name)), 0)
    registers = registers_in(operands) | (
        LR if name.startswith(("bl", "ret")) and (name != "ret" or not operands) else 0
    )
    address = (
        re.search(r"(?:^|, )(?:0x)?([0-9a-f]+) *$", operands)
        if re.match(r"b\b|bc\.|bl$|[ct]bn?z|adr|ldr|prfm", name)
        else None
    )
    is_exact = not re.fullmatch(INEXACT, name) and not re.search(r"\b[zp]a?\d|za|^p[ls]", operands) and name != "svc"
    first = registers_in(operands.split(",")[0]) if re.match("[xw]|sp", operands) else 0
    moved = re.search(r"\[(x\d+|sp)[^]]*\](!|, [#x])", operands)
    checks = {
        "shape": shape == 4 | shape_of(name, operands),
        "ending": ending == wanted_ending,
        "registers": registers & ~used == 0,
        "extra registers": used & ~registers & ~SP == 0 or not is_exact,
        "result": first & ~written == 0 or re.fullmatch(f"{ONLY_READ}|swp.*|ld(add|clr|eor|set|[su]m).*", name),
        "moved base": not moved or registers_in(moved[1]) & written,
        "address": named == (int(address[1], 16) if address and not re.match(r"z\d+\.", operands) else 0),
    }
    return [what for what, holds in checks.items() if not holds]


def disagreements(*arguments):
    """How many different words objdump knows in a file, and an example of each mnemonic that is decoded wrongly."""
    require(OBJDUMP)
    listing = run(OBJDUMP, *arguments, check=True, timeout=900).stdout
    words = {line[2]: line for line in LINE.finditer(listing)}.values()
    decoder = build(PROGRAMS / "decode.c", "-O2", f"-I{ROOT / 'src'}", ROOT / "src/engine/arch/aarch64/decode.c")
    answers = run(decoder, input="".join(f"{line[1]} {line[2]}\n" for line in words), check=True).stdout.splitlines()
    found = {}
    for line, answer in zip(words, answers, strict=True):
        for fault in faults_of(line[3], line[4].strip(), map(int, answer.split())):
            found[line[3], fault] = line[0]
    return len(words), found
