"""Which lines each kind of instruction touches.

Each case runs on memory that nothing has touched, so it must miss once in each line that it names, and reading those
lines afterwards must not miss at all.
"""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from engine.conftest import MODES
from support import FREESTANDING, build_text, count

LINE, ROOM = 64, 8192
CPU_FLAGS = set(re.search(r"^flags\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[1].split())


@dataclass
class Case:
    """`rbx` and the symbol AREA are the start of line 0. `read` and `written` are the lines that miss in each way."""

    code: str
    read: tuple = ()
    written: tuple = ()
    setup: str = ""
    reads: int | None = None  # accesses, if not one for each line
    writes: int | None = None
    needs: str = "sse2"


def vector(register, directive, *values):
    load = "movdqu" if register.startswith("x") else "vmovdqu64" if register.startswith("z") else "vmovdqu"
    return f".data; 1: {directive} {','.join(map(str, values))}; .text; {load} 1b, %{register};"


def strings(source, destination, elements):
    return f"lea {source}(%rbx), %rsi; lea {destination}(%rbx), %rdi; mov ${elements}, %ecx;"


def segment_base(code, offset):
    return f"mov $158, %eax; mov ${code}, %edi; lea {offset}(%rbx), %rsi; syscall;"


def opmask(bits):
    return f"mov ${bits}, %rax; kmovq %rax, %k1;"


STACK = "lea 640(%rbx), %rsp;"
SET_GS, SET_FS = 0x1001, 0x1002
SPREAD = vector("ymm1", ".long", 0, 1, 32, 33, 64, -16, 160, 161)
CASES = {
    "load": Case("mov 64(%rbx), %eax", read=(1,)),
    "store": Case("mov %eax, 188(%rbx)", written=(2,)),
    "modify": Case("addl $1, (%rbx)", read=(0,), writes=1),
    "indexed": Case("mov -64(%rbx,%rcx,8), %al", read=(4,), setup="mov $40, %ecx"),
    "index_alone": Case("mov AREA(,%rcx,4), %al", read=(3,), setup="mov $48, %ecx"),
    "base_overwritten": Case("mov (%rax), %rax; mov AREA+128(%rax), %eax", read=(0, 2), setup="mov %rbx, %rax"),
    "base_moved": Case("mov (%rbx), %eax; add $192, %rbx; mov (%rbx,%rax), %eax", read=(0, 3)),
    "absolute": Case("mov AREA+64, %eax; movabs AREA+128, %eax", read=(1, 2)),
    "rip_relative": Case("mov AREA+60(%rip), %eax; movl $7, AREA+128(%rip)", read=(0,), written=(2,)),
    "address_32": Case("mov 64(%eax), %eax", read=(1,), setup="mov %rbx, %rax; bts $40, %rax"),
    "across_lines": Case("mov 61(%rbx), %eax; movdqu %xmm0, 177(%rbx)", read=(0, 1), written=(2, 3)),
    "modify_across_lines": Case("incq 60(%rbx)", read=(0, 1), writes=2),
    "across_into_a_cached_line": Case("mov 64(%rbx), %al; mov 63(%rbx), %ax", read=(0, 1), reads=3),
    "across_from_a_cached_line": Case("mov (%rbx), %al; mov 63(%rbx), %ax", read=(0, 1), reads=3),
    "no_access": Case("lea (%rbx), %rax; nopl (%rbx); prefetcht0 (%rbx)"),
    "condition_false": Case("cmovnz (%rbx), %eax", read=(0,), setup="xor %eax, %eax"),
    "x87": Case("fldt 55(%rbx); fstpt 182(%rbx)", read=(0, 1), written=(2,)),
    "fxsave": Case("fxsave (%rbx)", written=range(8)),
    "push": Case("push %rax", written=(9,), setup=STACK),
    "push_word": Case("pushw $1", written=(10,), setup="lea 642(%rbx), %rsp"),
    "push_flags": Case("pushf", written=(9,), setup=STACK),
    "pushes": Case("push %rax;" * 9, written=(8, 9), setup=STACK, writes=9),
    "pop": Case("pop %rax", read=(10,), setup=STACK),
    "push_memory": Case("push 64(%rsp)", read=(11,), written=(9,), setup=STACK),
    "pop_memory": Case("pop 56(%rsp)", read=(10,), written=(11,), setup=STACK),
    "call_and_return": Case("call 1f; jmp 2f; 1: ret; 2:", written=(9,), setup=STACK, reads=1),
    "enter": Case("enter $128, $0", written=(9,), setup=STACK),
    "leave": Case("leave", read=(3,), setup=STACK + "lea 192(%rbx), %rbp"),
    "fs": Case("mov %fs:64, %eax; mov %eax, %fs:(%rcx)", (3,), (1,), segment_base(SET_FS, 128) + "mov $-8, %rcx"),
    "fs_set_directly": Case(
        "wrfsbase %rbx; mov %fs:0, %eax; wrfsbase %rcx; mov %fs:0, %eax",
        read=(0, 5),
        setup="lea 320(%rbx), %rcx",
        needs="fsgsbase",
    ),
    "gs": Case("mov %gs:64, %eax", read=(5,), setup=segment_base(SET_GS, 256), needs="fsgsbase"),
    "gs_set_directly": Case(
        "wrgsbase %rbx; mov %gs:0, %eax; wrgsbase %rcx; mov %gs:0, %eax",
        read=(0, 5),
        setup="lea 320(%rbx), %rcx",
        needs="fsgsbase",
    ),
    "xlat": Case("xlat", read=(2,), setup="mov $0x1282, %eax"),
    "bit_far": Case("bt %rcx, (%rbx)", read=(3,), setup="mov $1536, %ecx"),
    "bit_before": Case("bts %ecx, 128(%rbx)", read=(1,), setup="mov $-1, %ecx", writes=1),
    "flush": Case("clflush 5(%rbx); mov (%rbx), %al", read=(0,), setup="mov (%rbx), %al"),
    "movs": Case("movsq", read=(0,), written=(2,), setup=strings(0, 128, 0)),
    "cmps": Case("cmpsb", read=(0, 2), setup=strings(0, 128, 0)),
    "rep_movs": Case("rep movsb", read=range(16), written=range(32, 49), setup=strings(0, 2049, 1024)),
    "rep_stos": Case("rep stosq", written=range(1, 14), setup=strings(0, 64, 100)),
    "rep_lods": Case("rep lodsw", read=(0, 1), setup=strings(63, 0, 1)),
    "rep_nothing": Case("rep movsb", setup=strings(0, 128, 0)),
    "rep_down": Case("std; rep movsl; cld", read=(2, 3), written=(8, 9, 10), setup=strings(252, 638, 32)),
    "rep_address_32": Case(
        "addr32 rep stosb", written=(1, 2), setup=strings(0, 64, 65) + "bts $40, %rcx; bts $40, %rdi"
    ),
    "repne_stops_at_once": Case("repne scasb", read=(1,), setup=strings(0, 64, 4000) + "xor %eax, %eax"),
    "repe_stops_early": Case(
        "repe cmpsb",
        read=(0, 1, 16, 17),
        reads=6,
        setup=strings(0, 1024, 900) + "movb $1, 130(%rbx); mov 1154(%rbx), %al",
    ),
    "gather": Case(
        "vpgatherdd %ymm2, 64(%rbx,%ymm1,4), %ymm0",
        read=(0, 1, 3, 5, 11),
        reads=8,
        setup=SPREAD + "vpcmpeqd %ymm2, %ymm2, %ymm2",
        needs="avx2",
    ),
    "gather_masked": Case(
        "vgatherdps %ymm12, 64(%rbx,%ymm1,4), %ymm0",
        read=(0, 3),
        setup=SPREAD + vector("ymm12", ".long", 0, 1, 0, -1, 0x7FFFFFFF, 0x80000000, 0, 0),
        needs="avx2",
    ),
    "gather_nothing": Case(
        "vpgatherdd %ymm2, (%rbx,%ymm1,4), %ymm0", setup=SPREAD + "vpxor %ymm2, %ymm2, %ymm2", needs="avx2"
    ),
    "gather_wide_elements": Case(
        "vgatherdpd %ymm2, (%rbx,%xmm1,8), %ymm0",
        read=(0, 4),
        setup=SPREAD + vector("ymm2", ".quad", -1, 0, 0xFFFFFFFF, -1),
        needs="avx2",
    ),
    "gather_wide_indexes": Case(
        "vpgatherqd %xmm2, (,%ymm9,1), %xmm0",
        read=(1, 2, 7, 8),
        setup=vector("ymm9", ".quad", "AREA+64", "AREA+128", "AREA+256", "AREA+510")
        + vector("xmm2", ".long", -1, -1, 0, -1),
        needs="avx2",
    ),
    "masked_load": Case(
        "vmaskmovps 48(%rbx), %ymm2, %ymm0",
        read=(1,),
        setup=vector("ymm2", ".long", 0, 0, 0, 0, -1, 0, -1, -1),
        needs="avx",
    ),
    "masked_store": Case(
        "vpmaskmovq %ymm0, %ymm3, 48(%rbx)", written=(0,), setup=vector("ymm3", ".quad", -1, -1, 0, 0), needs="avx2"
    ),
    "masked_bytes": Case(
        "maskmovdqu %xmm2, %xmm0", written=(1,), setup=strings(0, 56, 0) + vector("xmm2", ".quad", 0, 0x8000)
    ),
    "opmask_bytes": Case("vmovdqu8 %zmm0, 16(%rbx){%k1}", written=(1,), setup=opmask(1 << 50), needs="avx512bw"),
    "scatter": Case(
        "vpscatterdd %zmm0, (%rbx,%zmm17,8){%k1}",
        written=(0, 15),
        setup=vector("zmm17", ".long", *range(0, 128, 8)) + opmask(0x8001),
        needs="avx512bw",
    ),
}


def function(name, code):
    return f".type {name}, @function\n{name}: nop; {code}\n.size {name}, . - {name}\n"


def case_source(name, case):
    check = "".join(f"mov AREA+{line * LINE}, %al;" for line in (*case.read, *case.written))
    parts = {"setup": f"mov $AREA, %ebx; {case.setup}", "case": case.code, "check": check}
    text = "".join(function(f"{part}_{name}", code) for part, code in parts.items())
    return f".bss; .balign 64; AREA: .skip {ROOM}; .text\n{text}".replace("AREA", f"area_{name}")


@functools.cache
def counted(mode):
    cases = "".join(case_source(name, case) for name, case in CASES.items() if case.needs in CPU_FLAGS)
    source = f".globl _start\n_start:\n{cases}mov $60, %eax; xor %edi, %edi; syscall\n"
    return count(build_text("accesses.S", source, *FREESTANDING), options=["--cache"], env=MODES[mode], check=True)


@pytest.mark.parametrize("mode", ["default", "traces"])
@pytest.mark.parametrize("name", CASES)
def test_lines_touched(name, mode):
    case = CASES[name]
    if case.needs not in CPU_FLAGS:
        pytest.skip(f"this processor lacks {case.needs}")
    expected = {
        "data_reads": len(case.read) if case.reads is None else case.reads,
        "data_writes": len(case.written) if case.writes is None else case.writes,
        "d1_read_misses": len(case.read),
        "d1_write_misses": len(case.written),
        "ll_read_misses": len(case.read),
        "ll_write_misses": len(case.written),
    }
    row = counted(mode).function(f"case_{name}")
    assert {event: row[event] for event in expected} == expected
    assert counted(mode).function(f"check_{name}")["d1_read_misses"] == 0
