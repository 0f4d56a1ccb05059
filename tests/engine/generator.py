"""Seeded random programs: random control flow on random data, with flags live everywhere.

`PROGRAM ROUNDS` runs its main loop that often, then writes its registers, flags and data, and last the number of timer
signals that it took. Results are folded into one register with crc32, which leaves the flags alone.
"""

import random
from dataclasses import dataclass

from engine.listing import (
    CALL,
    CONDITIONAL,
    DIVISION,
    INDIRECT,
    JUMP,
    LOAD,
    RETURN,
    STORE,
    SYSCALL,
    UPDATE,
    Listing,
    events_of,
)
from engine.statements import CONDITIONS, DATA_SIZE, FLAGS_MASK, REGISTERS, Statements, sized

# Each zone has code and the data that it reaches rip-relatively. No one code cache can be near all three.
ZONES = (0x1000_0000, 0x3_0000_0000, 0x6_0000_0000)
LINK_FLAGS = (
    "-Wl,-Tdata=0x20000000,--no-warn-rwx-segments",
    *(f"-Wl,--section-start=.near{i}={at:#x},--section-start=.zone{i}={at + 0x10000:#x}" for i, at in enumerate(ZONES)),
)
TICK = events_of(UPDATE, (), RETURN, (), SYSCALL)  # the timer's handler and its restorer
CONTEXT_REGISTERS = ("r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rdi", "rsi", "rbp", "rbx", "rdx", "rax")
CONTEXT_RIP, CONTEXT_FLAGS = 40 + 8 * 16, 40 + 8 * 17
CALL_BUDGET = 1500  # roughly the most instructions that one call site may cost for each run of its function


@dataclass(frozen=True)
class Features:
    functions: int = 10
    far: bool = False
    faults: bool = False
    patches: bool = False
    timer: bool = False


@dataclass
class Function:
    name: str
    zone: int
    cost: int


class Generator(Statements):
    def __init__(self, seed, features):
        super().__init__(random.Random(seed), Listing())
        self.features = features
        self.link = self.register()  # holds the target of a call, so each function overwrites it
        self.functions = []
        self.fault_rows = []
        self.patch_sites = []
        self.trips = 1  # how often the statement being made runs for each call of its function
        self.cost = 0
        self.depth = 0

    # ---- Control flow ----

    def body(self, most=5):
        weights = {self.plain: 12, self.call: 2, self.call_and_pop: 0.2, self.tight_loop: 0.5}
        if self.depth < 3:
            weights |= {self.branch: 3, self.rare_branch: 1, self.switch: 1, self.loop: 1, self.jump: 1}
        if self.features.faults:
            weights[self.fault] = 1
        if self.features.patches:
            weights |= {self.patch_site: 1, self.patch: 0.5}
        self.depth += 1
        for statement in self.random.choices(list(weights), list(weights.values()), k=self.random.randint(0, most)):
            self.cost += 4 * self.trips
            statement()
        self.depth -= 1

    def table(self, targets):
        name = self.out.new_label()
        self.out.raw(".pushsection .rodata", f"{name}: .quad {', '.join(targets)}", ".popsection")
        return name

    def random_index(self, register, size):
        """Sets a register below `size`, a power of two, without touching the flags."""
        self.emit(f"mov ${size - 1}, %{sized(register, 4)}")
        self.emit(f"pext %{register}, %{self.hash}, %{register}")

    def branch(self):
        otherwise, end = self.out.new_label(), self.out.new_label()
        self.emit(f"{self.choose('', '', '', 'bnd ', '{disp32} ')}j{self.choose(*CONDITIONS)} {otherwise}", CONDITIONAL)
        self.body()
        self.emit(f"jmp {end}", JUMP)
        self.out.raw(self.choose("", "    ud2", "    .byte 0x06, 0xff, 0xff"))
        self.out.label(otherwise)
        self.body()
        self.out.label(end)

    def rarely(self, action, masks=(3, 15, 255)):
        end = self.out.new_label()
        self.stir()
        self.emit(f"test ${self.choose(*masks)}, %{self.hash}")
        self.emit(f"jnz {end}", CONDITIONAL)
        action()
        self.out.label(end)

    def rare_branch(self):
        self.rarely(self.body)

    def jump(self):
        target, near = self.out.new_label(), self.out.new_label()
        form = self.choose("direct", "push and return", "jrcxz")
        if form == "direct":
            self.emit(f"jmp {target}", JUMP)
        elif form == "push and return":
            self.emit(f"push {self.table([target])}", UPDATE)
            self.emit("ret", RETURN)
        else:
            self.random_index("rcx", 2)
            self.emit(f"{self.choose('jrcxz', 'jecxz')} {near}", CONDITIONAL)
            self.emit(f"jmp {target}", JUMP)
            self.out.label(near)
            self.body()
        self.out.label(target)

    def switch(self):
        cases = [self.out.new_label() for _ in range(self.choose(1, 2, 4))]
        index, end, through_register = self.register(), self.out.new_label(), self.choose(True, False)
        slot = f"{self.table(self.random.choices(cases, k=8))}(,%{index},8)"
        self.random_index(index, 8)
        if through_register:
            self.emit(f"mov {slot}, %{index}", LOAD)
            self.emit(f"{self.choose('', 'notrack ')}jmp *%{index}", JUMP + INDIRECT)
        else:
            self.emit(f"jmp *{slot}", JUMP + INDIRECT + LOAD)
        for case in cases:
            self.out.label(case)
            if through_register:
                self.emit(f"mov ${self.immediate()}, %{index}")
            self.body(3)
            if self.choose(True, True, False):
                self.emit(f"jmp {end}", JUMP)
        self.out.label(end)

    def loop(self):
        top, trips = self.out.new_label(), self.random.randint(1, 6)
        self.emit(f"push ${trips}", STORE)
        self.out.label(top)
        self.trips *= trips
        self.body()
        self.trips //= trips
        self.emit("decq (%rsp)", UPDATE)
        self.emit(f"jnz {top}", CONDITIONAL)
        self.emit("lea 8(%rsp), %rsp")

    def tight_loop(self):
        """One block that jumps to itself, with the carry flag live around the back edge."""
        top, trips = self.out.new_label(), self.random.randint(1, 1 + 40 // self.trips)
        self.cost += 3 * trips * self.trips
        self.emit(f"mov ${trips}, %ecx")
        self.out.label(top)
        for _ in range(self.random.randint(0, 3)):
            self.emit(f"{self.choose('adc', 'sbb', 'mov', 'cmovc')} %{self.register()}, %{self.register('rcx')}")
        ending = self.choose("loop", "loope", "loopne", "jnz", "jnz", "jnz")
        if ending == "jnz":
            self.emit("dec %rcx")
        self.emit(f"{ending} {top}", CONDITIONAL)

    def call(self):
        affordable = [function for function in self.functions if function.cost * self.trips < CALL_BUDGET]
        if not affordable:
            return
        callees = self.random.choices(affordable, k=self.choose(1, 1, 2, 4))
        self.cost += self.trips * max(callee.cost for callee in callees)
        if callees[0].zone == self.zone and self.choose(True, False):
            self.emit(f"call {callees[0].name}", CALL)
            return
        index = self.register()
        slot = f"{self.table([callee.name for callee in callees])}(,%{index},8)"
        self.random_index(index, len(callees))
        form = self.choose("register", "memory", "stack")
        if form == "register":
            self.emit(f"mov {slot}, %{self.link}", LOAD)
            self.emit(f"call *%{self.link}", CALL + INDIRECT)
        elif form == "memory":
            self.emit(f"call *{slot}", CALL + INDIRECT + LOAD)
        else:
            self.emit(f"push {slot}", UPDATE)
            self.emit("call *(%rsp)", CALL + INDIRECT + LOAD)
            self.emit("lea 8(%rsp), %rsp")

    def call_and_pop(self):
        here, register = self.out.new_label(), self.register()
        self.emit(f"call {here}", CALL)
        self.out.label(here)
        self.emit(f"pop %{register}", LOAD)
        self.emit(f"sub {self.table([here])}, %{register}", LOAD)
        self.fold(register)

    def function(self):
        name = f"function{len(self.functions)}"
        self.zone, self.cost = self.random.randrange(len(ZONES)) if self.features.far else 0, 0
        self.begin(name)
        self.emit(f"mov ${self.immediate()}, %{self.link}")
        self.body(8)
        leaves = [callee for callee in self.functions if callee.zone == self.zone and callee.cost < 100]
        if leaves and self.random.random() < 0.2:
            self.emit(f"jmp {self.choose(*leaves).name}", JUMP)
            self.cost += 100
        else:
            self.emit(self.choose("ret", "ret", "rep ret", "ret $0"), RETURN)
        self.functions.append(Function(name, self.zone, self.cost))

    def begin(self, name):
        self.out.raw(f'.section .zone{self.zone}, "ax{"w" * self.features.patches}"', f".type {name}, @function")
        self.out.label(name)

    # ---- Faults: most of them rare, so that they strike inside code that is already hot ----

    def faulting(self, text, kind=(), reports_rip=False):
        at, resume, end = (self.out.new_label() for _ in range(3))
        self.fault_rows.append(f".quad {at}, {resume}, {at if reports_rip else 0}")
        self.emit(text, kind, at)
        self.out.end_run()
        self.emit(f"jmp {end}", JUMP)
        self.out.label(resume)
        self.out.take_back(kind)
        self.out.label(end)

    def fault(self):
        pointer = self.register("rax", "rdx", "rcx")
        other = self.register(pointer)
        self.stir()
        self.random_index(pointer, 64)
        self.emit(f"mov pointers(,%{pointer},8), %{pointer}", LOAD)
        for _ in range(self.random.randint(0, 2)):
            self.emit(f"{self.choose('add', 'cmp', 'sbb', 'mov')} %{self.register()}, %{other}")
        form = self.choose("memory", "memory", "memory", "call", "divide", "undefined")
        if form == "memory":
            templates = (("mov {m}, {r}", LOAD), ("add {m}, {r}", LOAD), ("cmp {r}, {m}", LOAD))
            template, kind = self.choose(*templates, ("mov {r}, {m}", STORE), ("xor {r}, {m}", UPDATE))
            self.faulting(template.format(r=f"%{other}", m=f"8(%{pointer})"), kind)
        elif form == "call":
            self.faulting(f"call *(%{pointer})", CALL + INDIRECT + LOAD)
        elif form == "divide":
            self.emit("mov $0, %edx")
            self.faulting(f"div %{pointer}", DIVISION, reports_rip=True)
        else:
            self.rarely(lambda: self.faulting("ud2", reports_rip=True), masks=(63,))

    def fault_handler(self):
        """Folds all that it sees into the hash register of the context, and resumes where the table says."""
        search = self.out.new_label()
        self.begin("on_fault")
        self.emit(f"mov {CONTEXT_RIP}(%rdx), %rcx", LOAD)
        self.emit("mov $fault_table-24, %r8d")
        self.out.label(search)
        self.emit("add $24, %r8")
        self.emit("cmp (%r8), %rcx", LOAD)
        self.emit(f"jne {search}", CONDITIONAL)
        self.emit("mov 16(%rsi), %rax", LOAD)  # si_addr
        self.emit("sub 16(%r8), %rax", LOAD)
        self.emit("crc32 %rdi, %rax")
        for number in range(16):
            self.emit(f"crc32q {40 + 8 * number}(%rdx), %rax", LOAD)
        self.emit(f"mov {CONTEXT_FLAGS}(%rdx), %rcx", LOAD)
        self.emit(f"and ${FLAGS_MASK}, %ecx")
        self.emit("crc32 %rcx, %rax")
        self.emit(f"mov %rax, {40 + 8 * CONTEXT_REGISTERS.index(self.hash)}(%rdx)", STORE)
        self.emit(f"xorq $0x41, {CONTEXT_FLAGS}(%rdx)", UPDATE)
        self.emit("mov 8(%r8), %rax", LOAD)
        self.emit(f"mov %rax, {CONTEXT_RIP}(%rdx)", STORE)
        self.begin("nothing")
        self.emit("ret", RETURN)
        self.begin("fault_restorer")
        self.emit("mov $15, %eax")
        self.emit("syscall", SYSCALL)

    # ---- Code that changes ----

    def patch_site(self):
        """An immediate or a branch condition that `patch` may rewrite, at times from just before it."""
        site, register = self.out.new_label(), self.register()
        is_branch = self.choose(True, False)
        self.patch_sites.append((site, is_branch))
        if self.random.random() < 0.1:
            self.store_into(site, is_branch, changing=0xFF)
        if is_branch:
            end = self.out.new_label()
            self.emit(f"{{disp32}} jz {end}", CONDITIONAL, site)
            self.fold(register)
            self.out.label(end)
        else:
            self.emit(f"movq $1, %{register}", at=site)
            self.fold(register)

    def store_into(self, site, is_branch, changing=0):
        """Stores one byte into a site: the same as ever, unless the hash has none of the bits of `changing`."""
        value = self.register()
        address = self.register(value)
        self.emit(f"mov $4, %{value}")
        self.emit(f"test ${changing}, %{self.hash}")
        self.emit(f"cmovz %{self.hash}, %{value}")
        self.emit(f"and $15, %{value}")
        self.emit(f"or $0x80, %{value}")
        self.emit(f"movabs ${site}, %{address}")
        self.emit(f"mov %{sized(value, 1)}, {1 if is_branch else 3}(%{address})", STORE)
        self.emit(f"mov $0, %{address}")

    def patch(self):
        if self.patch_sites:
            self.rarely(lambda: self.store_into(*self.choose(*self.patch_sites)), masks=(0xFF, 0xFFF, 0x3FFF))

    # ---- The frame ----

    def system_call(self, number, *arguments):
        for register, argument in zip(("rax", "rdi", "rsi", "rdx", "r10"), (number, *arguments), strict=False):
            self.emit(f"mov ${argument}, %{register}")
        self.emit("syscall", SYSCALL)

    def start(self):
        digit = self.out.new_label()
        self.out.raw(".globl _start")
        self.begin("_start")
        self.emit("mov 16(%rsp), %rsi", LOAD)
        self.emit("mov $stack_top, %esp")
        self.emit("xor %ebx, %ebx")
        self.out.label(digit)
        self.emit("movzbl (%rsi), %eax", LOAD)
        self.emit("imul $10, %rbx")
        self.emit("lea -'0'(%rbx,%rax), %rbx")
        self.emit("inc %rsi")
        self.emit("cmpb $0, (%rsi)", LOAD)
        self.emit(f"jne {digit}", CONDITIONAL)
        self.emit("push %rbx", STORE)
        self.system_call(158, 0x1001, "data")  # arch_prctl: gs
        self.system_call(158, 0x1002, "data+64")  # fs
        for number in (4, 8, 11) if self.features.faults else ():
            self.system_call(13, number, "fault_action", 0, 8)
        if self.features.timer:
            self.system_call(13, 14, "timer_action", 0, 8)
            self.system_call(38, 0, "timer_on", 0)
        for register in REGISTERS:
            self.emit(f"movabs ${self.random.getrandbits(64)}, %{register}")

    def main_loop(self):
        top = self.out.new_label()
        self.out.label(top)
        for function in self.functions:
            self.emit(f"call *{self.table([function.name])}", CALL + INDIRECT + LOAD)
            self.fold(self.register())
        self.emit("decq (%rsp)", UPDATE)
        self.emit(f"jnz {top}", CONDITIONAL)

    def finish(self):
        for number, register in enumerate((*REGISTERS, "rsp")):
            self.emit(f"mov %{register}, final+{8 * number}", STORE)
        self.emit("pushf", STORE)
        self.emit("pop final+128", UPDATE)
        self.emit(f"andq ${FLAGS_MASK}, final+128", UPDATE)
        for number in range(16):
            self.emit(f"vmovdqu %ymm{number}, final+{136 + 32 * number}", STORE)
        self.system_call(38, 0, "timer_off", 0)
        for zone in range(len(ZONES)):
            self.system_call(1, 1, f"{ZONES[zone]}", DATA_SIZE)
        self.system_call(1, 1, "data", "ticks+8-data")
        self.out.emit_exit()

    def static_data(self):
        def noise():
            return f".quad {', '.join(str(self.random.getrandbits(64)) for _ in range(DATA_SIZE // 8))}"

        on_tick = "on_tick: incq ticks; xor %eax, %eax; ret; tick_restorer: mov $15, %eax; syscall"
        self.out.raw(on_tick, ".data", "data:", noise(), "final: .skip 136 + 16 * 32", "ticks: .quad 0")
        self.out.raw("callable: .quad nothing, 0", "pointers: .quad 0; .rept 63; .quad callable; .endr")
        self.out.raw("fault_action: .quad on_fault, 0x04000004, fault_restorer, 0")
        self.out.raw("timer_action: .quad on_tick, 0x14000000, tick_restorer, 0")
        self.out.raw("timer_on: IN_TWIN(.quad 0, 0, 0, 0); .quad 0, 100, 0, 100", "timer_off: .quad 0, 0, 0, 0")
        self.out.raw(".skip 65536", ".balign 64", "stack_top:", "fault_table:", *self.fault_rows)
        for zone in range(len(ZONES)):
            self.out.raw(f'.section .near{zone}, "aw"', f"near{zone}:", noise())


def generate(seed, features):
    """Returns a Listing, to be linked with LINK_FLAGS."""
    generator = Generator(seed, features)
    for _ in range(features.functions):
        generator.function()
    generator.zone = 0
    generator.fault_handler()
    generator.start()
    generator.main_loop()
    generator.finish()
    generator.static_data()
    return generator.out
