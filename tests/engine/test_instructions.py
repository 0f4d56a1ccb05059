"""Awkward instructions run as they do bare, and count as single-stepping and arithmetic say."""

import functools
import re

import pytest

from engine.cases import PROGRAMS, require_processor
from engine.listing import (
    CALL,
    CONDITIONAL,
    DIVISION,
    INDIRECT,
    JUMP,
    LOAD,
    PREFETCH,
    RETURN,
    STORE,
    SYSCALL,
    UPDATE,
    events_of,
)
from support import EVENTS, FREESTANDING, build, build_text, count, run, step_count

SNIPPETS = PROGRAMS / "instructions.S"
NEEDS = dict(re.findall(r"^snippet (\w+)(?:, (\w+))?$", SNIPPETS.read_text(), re.MULTILINE))
FAR = "-Wl,--section-start=.far=0x300000000,--section-start=.far_data=0x300100000"


@functools.cache
def truth(program, **env):
    return run(program, check=True).outcome, step_count(program, env=env)


def check_against_oracle(program, mode, reads_environment=False):
    expected = truth(program, **mode) if reads_environment else truth(program)
    counted = count(program, env=mode)
    assert (counted.outcome, counted.totals["instructions"]) == expected
    return counted


@pytest.mark.parametrize("name", NEEDS)
def test_snippet(name, mode):
    require_processor(*NEEDS[name].split())
    check_against_oracle(build(SNIPPETS, *FREESTANDING, FAR, f"-Wl,--entry={name}", name=name), mode)


@pytest.mark.parametrize("flags", ["-O0", "-Os", "-O3", "-O2 -fcf-protection", "-O2 -fpie -static-pie"])
def test_freestanding_c_and_the_vdso(flags, mode):
    linking = [flag for flag in FREESTANDING if "pie" not in flags or not flag.endswith(("pie", "static"))]
    program = build(PROGRAMS / "freestanding.c", *linking, *flags.split())
    counted = check_against_oracle(program, mode, reads_environment=True)
    assert [image["returns"] for image in counted.report["images"] if "vdso" in image["name"]] == [400]


# Instructions and their events. rsi, rdi and rbx point at memory, rcx is 5, and rax and rdx are 0.
KINDS = {
    (): (
        *("nop", "nopw 8(%rax,%rax)", "lea 8(%rdi), %rax", "endbr64", "pause", "rdtsc", "cpuid"),
        *("xchg %rax, %rdx", "fnop", "rsqrtps %xmm0, %xmm1", "mov %ss, %eax"),
    ),
    LOAD: (
        *("mov (%rdi), %eax", "add (%rdi), %eax", "cmp %eax, (%rdi)", "testb $1, (%rdi)", "bt %eax, (%rdi)"),
        *("cmovz (%rdi), %eax", "pop %rax", "leave", "lodsb", "scasb", "cmpsb", "xlat", "movabs memory, %eax"),
        *("mov memory(%rip), %eax", "mov %fs:(%rdi), %eax", "mov %gs:(%rdi), %eax", "addps (%rdi), %xmm0"),
        *("fldcw (%rdi)", "crc32b (%rdi), %eax", "mulq (%rdi)"),
    ),
    STORE: (
        *("mov %eax, (%rdi)", "movb $0, memory(%rip)", "setz (%rdi)", "push %rax", "push $1", "pushf", "stosq"),
        *("movnti %eax, (%rdi)", "movups %xmm0, (%rdi)", "stmxcsr (%rdi)", "fnstcw (%rdi)", "fxsave (%rdi)"),
        *("mov %eax, %gs:(%rdi)", "enter $0, $0"),
    ),
    UPDATE: (
        *("add %eax, (%rdi)", "incb memory(%rip)", "xadd %eax, (%rdi)", "notb (%rdi)"),
        *("cmpxchg16b (%rdi)", "bts %eax, (%rdi)", "push (%rdi)", "pop (%rdi)", "movsb"),
    ),
    (*UPDATE, "atomics"): (
        "xchg %eax, (%rdi)",
        "lock xadd %eax, (%rdi)",
        "lock cmpxchg %eax, (%rdi)",
        "lock incb (%rdi)",
    ),
    ("atomics",): ("mfence", "lfence", "sfence"),
    DIVISION: (
        "div %ecx",
        "idiv %rcx",
        "div %cl",
        "divsd %xmm0, %xmm1",
        "divps %xmm0, %xmm1",
        "sqrtss %xmm0, %xmm1",
    ),
    DIVISION + LOAD: ("divq (%rsp)", "sqrtpd (%rdi), %xmm0"),
    PREFETCH: ("prefetcht0 (%rax)", "prefetcht2 memory(%rip)", "prefetchnta (%rdi)", "prefetchw (%rdi)"),
    JUMP: ("jmp 1f", "{disp32} jmp 1f"),
    CONDITIONAL: ("jz 1f", "jnz 1f", "loop 1f", "loope 1f", "jrcxz 1f"),
    CALL: ("call 1f",),
    RETURN: ("ret", "ret $8"),
    JUMP + INDIRECT: ("jmp *%r8",),
    JUMP + INDIRECT + LOAD: ("jmp *(%rsp)",),
    CALL + INDIRECT: ("call *%r8",),
    CALL + INDIRECT + LOAD: ("call *(%rsp)",),
    SYSCALL: ("syscall",),
    STORE + ("rep_iterations",) * 5: ("rep stosb", "rep stosq", "addr32 rep stosw"),
    UPDATE + ("rep_iterations",) * 5: ("rep movsb", "rep movsq"),
    LOAD + ("rep_iterations",) * 5: ("rep lodsb", "repe cmpsb"),
    (*LOAD, "rep_iterations"): ("repne cmpsb",),
}
ROUNDS = 1000
ONE_INSTRUCTION = """
    mov $memory+2048, %esp; mov %esp, %ebp; push $1f; mov $1f, %r8d
    mov $memory, %edi; mov %edi, %esi; mov %edi, %ebx; mov $5, %ecx; xor %eax, %eax; xor %edx, %edx
    .type f{number}, @function
f{number}: {text}
    .size f{number}, . - f{number}
1:
"""


def test_events_of_each_kind_of_instruction(mode):
    """Each instruction is a function of its own, so this also shows that a block is split between functions."""
    kinds = [(text, kind) for kind, texts in KINDS.items() for text in texts]
    body = "".join(ONE_INSTRUCTION.format(number=number, text=text) for number, (text, _) in enumerate(kinds))
    head = f".globl _start\n_start: mov ${ROUNDS}, %r15d\nagain:"
    tail = "dec %r15d; jnz again; mov $60, %eax; xor %edi, %edi; syscall\n.bss; .balign 64; memory: .skip 4096\n"
    program = build_text("kinds.S", head + body + tail, *FREESTANDING)
    run(program, check=True)
    counted = count(program, env=mode, check=True)
    rows = {text: counted.function(f"f{number}") for number, (text, _) in enumerate(kinds)}
    found = {text: {event: row[event] / ROUNDS for event in EVENTS if row[event]} for text, row in rows.items()}
    assert found == {text: dict(events_of(kind)) for text, kind in kinds}


def test_counts_beyond_32_bits():
    text = """
        .globl _start
    _start: mov $4400, %ebx
    1:  mov $memory, %edi; mov $1000000, %ecx; rep stosb
        mov $20000, %ecx
    2:  .rept 48; nop; .endr; dec %ecx; jnz 2b
        dec %ebx; jnz 1b
        mov $60, %eax; xor %edi, %edi; syscall
        .bss; memory: .skip 1000000
    """
    totals = count(build_text("long.S", text, *FREESTANDING), check=True).totals
    assert totals["instructions"] == 1 + 4400 * (4 + 20000 * 50 + 2) + 3 > 2**32
    assert totals["rep_iterations"] == 4400 * 1000000 > 2**32
