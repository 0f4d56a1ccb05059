"""Random programs in random geometries, against the plainest possible simulation."""

import random
from collections import Counter

import pytest

from engine.conftest import MODES
from support import FREESTANDING, build_text, count

TEXT, DATA = 0x500000, 0x10000000
ROUNDS = 300  # enough for the loop to become traces
# Each has a 32-bit displacement from rbx: (text, length, bytes touched, reads, writes)
FORMS = [
    ("{{disp32}} mov {}(%rbx), %al", 6, 1, True, False),
    ("{{disp32}} mov {}(%rbx), %rax", 7, 8, True, False),
    ("{{disp32}} mov %eax, {}(%rbx)", 6, 4, False, True),
    ("{{disp32}} add %eax, {}(%rbx)", 6, 4, True, True),
    ("{{disp32}} movdqu %xmm0, {}(%rbx)", 8, 16, False, True),
]


class Cache:
    def __init__(self, sets, ways, line):
        self.sets, self.ways, self.line = [[] for _ in range(sets)], ways, line
        self.option = f"{sets * ways * line},{ways},{line}"

    def lines(self, address, size):
        return range(address - address % self.line, address + size, self.line)

    def misses(self, address):
        number = address // self.line
        held = self.sets[number % len(self.sets)]
        missed = number not in held
        held[:] = [number, *(other for other in held if other != number)][: self.ways]
        return missed


class Machine:
    def __init__(self, i1, d1, ll):
        self.i1, self.d1, self.ll = i1, d1, ll
        self.events = Counter()

    def touch(self, cache, address, size, first_event, last_event):
        for line in cache.lines(address, size):
            if cache.misses(line):
                self.events.update({first_event: 1, "ll_bytes": cache.line})
                if self.ll.misses(line):
                    self.events.update({last_event: 1, "memory_bytes": self.ll.line})

    def fetch(self, address, size):
        self.events["instructions"] += 1
        self.touch(self.i1, address, size, "i1_misses", "ll_instruction_misses")
        return address + size

    def access(self, address, size, reads, writes):
        lines = len(self.d1.lines(address, size))
        self.events.update(data_reads=reads * lines, data_writes=writes * lines)
        way = "read" if reads else "write"
        self.touch(self.d1, address, size, f"d1_{way}_misses", f"ll_{way}_misses")


def source_of(body, stride):
    lines = [".globl _start", f"_start: mov ${DATA}, %ebx", f"mov ${ROUNDS}, %ecx", "1:"]
    lines += [form[0].format(offset) for form, offset in body]
    lines += [f"{{disp32}} lea {stride}(%rbx), %rbx", "dec %ecx", "{disp32} jnz 1b"]
    return "\n".join([*lines, "mov $60, %eax", "xor %edi, %edi", "syscall", ".bss", ".skip 1 << 25", ""])


def simulate(machine, body, stride):
    top = machine.fetch(machine.fetch(TEXT, 5), 5)
    for turn in range(ROUNDS):
        address = top
        for (_, length, *access), offset in body:
            address = machine.fetch(address, length)
            machine.access(DATA + turn * stride + offset, *access)
        for length in (7, 2, 6):
            address = machine.fetch(address, length)
    for length in (5, 2, 2):
        address = machine.fetch(address, length)
    return machine.events


@pytest.mark.parametrize("seed", range(32))
def test_every_figure_equals_the_model(seed):
    choose = random.Random(seed).choice
    i1, d1 = (Cache(choose([1, 2, 3, 8]), choose([1, 2, 8, 12]), choose([16, 32, 64, 128])) for _ in range(2))
    ll = Cache(choose([4, 7, 32]), choose([1, 4, 16]), max(i1.line, d1.line) * choose([1, 2]))
    # Addresses 4 MiB apart share one of the simulator's hints.
    span = choose([300, 1500, 9000])
    body = [(choose(FORMS), choose(range(span)) + (choose([0, 0, 1, 3]) << 22)) for _ in range(choose([2, 9, 50, 120]))]
    for _ in range(3):  # words in a row, as pushes and pops touch them
        start, step, place = 160 + 4 * choose(range(span // 4)), choose([8, -8]), choose(range(len(body)))
        body[place:place] = [(FORMS[1], start + step * i) for i in range(choose([3, 5, 9, 20]))]
    stride = choose([0, 1, 24])
    l1_cycles, ll_cycles, memory_cycles = choose([0, 1, 4]), choose([4, 13]), choose([35, 220])

    program = build_text("random.S", source_of(body, stride), *FREESTANDING, f"-Wl,-Ttext={TEXT:#x},-Tbss={DATA:#x}")
    options = ["--cache-i1", i1.option, "--cache-d1", d1.option, "--cache-ll", ll.option]
    options += ["--cache-latencies", f"{l1_cycles},{ll_cycles},{memory_cycles}"]
    totals = count(program, options=options, env=list(MODES.values())[seed % len(MODES)], check=True).totals

    events = simulate(Machine(i1, d1, ll), body, stride)
    accesses = events["instructions"] + events["data_reads"] + events["data_writes"]
    l1_misses = events["i1_misses"] + events["d1_read_misses"] + events["d1_write_misses"]
    ll_misses = events["ll_instruction_misses"] + events["ll_read_misses"] + events["ll_write_misses"]
    events["estimated_cycles"] = (
        (accesses - l1_misses) * l1_cycles + (l1_misses - ll_misses) * ll_cycles + ll_misses * memory_cycles
    )
    assert {event: totals[event] for event in events} == dict(events)
