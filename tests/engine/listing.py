"""An assembly listing that knows the events of its instructions: the model for generated programs.

One listing makes two programs. The plain one is what tally runs. Its twin (-DTWIN) runs bare, and also counts how often
each straight run of instructions starts. Those counts times each run's events are the totals that tally must report.
The two take the same path as long as no code address flows into their data.
"""

import struct
from collections import Counter

from support import EVENTS

LOAD = ("loads",)
STORE = ("stores",)
UPDATE = LOAD + STORE
PREFETCH = ("prefetches",)
DIVISION = ("divisions",)
SYSCALL = ("syscalls",)
JUMP = ("branches",)
CONDITIONAL = (*JUMP, "conditional_branches")
CALL = (*JUMP, "calls", "stores")
RETURN = (*JUMP, "returns", "loads")
INDIRECT = ("indirect_branches",)


def events_of(*kinds):
    """The events of some instructions, each given as its events other than `instructions`."""
    return Counter(event for kind in kinds for event in ("instructions", *kind))


class Listing:
    def __init__(self):
        self.lines = []
        self.runs = []  # what each of the twin's counters stands for
        self.current = None
        self.labels = 0

    def new_label(self):
        self.labels += 1
        return f"L{self.labels}"

    def raw(self, *lines):
        """Lines that are not instructions, or that never run."""
        self.lines.extend(lines)

    def label(self, name):
        self.raw(f"{name}:")
        self.end_run()

    def end_run(self):
        self.current = None

    def add_counter(self, events, amount="1(%rax)"):
        """Makes the twin add to a new counter here, without touching the flags or the stack."""
        counter = f"twin_counters+{8 * len(self.runs)}"
        self.runs.append(events)
        steps = ["mov %rax, twin_spill", f"mov {counter}, %rax", f"lea {amount}, %rax", f"mov %rax, {counter}"]
        self.raw(f"    IN_TWIN({'; '.join(steps)}; mov twin_spill, %rax)")

    def emit(self, text, kind=(), at=None):
        """One instruction. `at` labels its first byte, in the twin too."""
        if self.current is None:
            self.current = Counter()
            self.add_counter(self.current)
        self.current.update(events_of(kind))
        self.raw(f"{at}: {text}" if at else f"    {text}")
        if {"branches", "syscalls"} & set(kind):
            self.end_run()

    def emit_rep(self, text, kind):
        self.add_counter({"rep_iterations": 1}, "(%rax,%rcx)")
        self.emit(text, kind)
        self.add_counter({"rep_iterations": -1}, "(%rax,%rcx)")

    def take_back(self, kind):
        """Whenever control passes here, an instruction of this kind has faulted."""
        self.add_counter({event: -amount for event, amount in events_of(kind).items()})

    def emit_exit(self):
        self.emit("mov $60, %eax")
        self.emit("xor %edi, %edi")
        write = "mov $1, %eax; mov $1, %edi; mov $twin_counters, %esi; mov $twin_size, %edx; syscall"
        self.raw(f"    IN_TWIN({write}; mov $60, %eax; xor %edi, %edi)")
        self.emit("syscall", SYSCALL)

    def text(self):
        head = ["#ifdef TWIN", "#define IN_TWIN(...) __VA_ARGS__", "#else", "#define IN_TWIN(...)", "#endif"]
        size = 8 * len(self.runs)
        tail = [".bss", "twin_spill: .skip 8", f"twin_counters: .skip {size}", f"twin_size = {size}"]
        return "\n".join([*head, *self.lines, *tail, '.section .note.GNU-stack, ""', ""])

    def read_twin(self, output):
        """Splits the twin's output into what the plain program also writes, and the totals."""
        size = 8 * len(self.runs)
        totals = dict.fromkeys(EVENTS, 0)
        for events, (times,) in zip(self.runs, struct.iter_unpack("Q", output[-size:]), strict=True):
            for event, amount in events.items():
                totals[event] += times * amount
        return output[:-size], totals
