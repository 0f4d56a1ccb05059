"""Random A64 programs that use every register and each class of instruction, and end by printing their state.

sp points at the data throughout, so every other register is free. What a statement writes is added into v31."""

import random

DATA = 4096  # bytes that statements may change
SAVED = DATA + 512  # above that: a spare word, the rounds that are left, and a return address for each depth
CONDITIONS = ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", "al", "nv"]
HANDLER_LENGTH = 5 + 2  # with the way back through the vDSO

# In a statement, {xa} to {xf} are different registers, and {wa} to {wf} their lower halves. {p} and {q} are even, and
# {p1} and {q1} follow them. {at} points xa at the data.
INTEGERS = [
    "add {xa}, {xb}, {xc}, lsl {bit}",
    "adds {wa}, {wb}, {imm}",
    "subs {xa}, {xa}, {wb}, sxtw 2",
    "eor {xa}, {xa}, {xb}, ror {bit}",
    "ands {xa}, {xb}, 0xff00ff00ff00ff00",
    "orr {xa}, {xb}, {xc}",
    "movz {xa}, {imm}, lsl 16",
    "movk {xa}, {imm}, lsl 32",
    "bfi {xa}, {xb}, 7, 20",
    "sbfx {xa}, {xb}, 3, 50",
    "extr {xa}, {xb}, {xc}, {bit}",
    "madd {xa}, {xb}, {xc}, {xd}",
    "msub {xa}, {xa}, {xb}, {xb}",
    "umulh {xa}, {xb}, {xc}",
    "udiv {xa}, {xb}, {xc}",
    "lsr {xa}, {xb}, {xc}",
    "rev {xa}, {xb}",
    "crc32x {wa}, {wb}, {xc}",
    "adcs {xa}, {xb}, {xc}",
    "csinc {xa}, {xb}, {xc}, {cond}",
    "ccmp {xa}, {xb}, 5, {cond}",
    "rmif {xa}, 3, 15",
    "mrs {xa}, nzcv",
    "msr tpidr_el0, {xb}; mrs {xa}, tpidr_el0",
    "adr {xa}, .+8",
    "adrp {xa}, data",
    "nop; yield; bti jc",
]
MEMORY = [
    "ldr {xa}, [sp, {offset}]",
    "str {xa}, [sp, {offset}]",
    "ldrsb {xa}, [sp, {offset}]",
    "{at}; ldp {xb}, {xc}, [{xa}, 16]!",
    "{at}; stp {xb}, {xc}, [{xa}], -32",
    "{at}; ldp {xa}, {xb}, [{xa}]",
    "{at}; and {xb}, {xb}, 15; str {xc}, [{xa}, {xb}, lsl 3]",
    "{at}; and {xb}, {xb}, 15; ldrsw {xc}, [{xa}, {wb}, sxtw 2]",
    "{at}; ldur {wb}, [{xa}, 3]; prfm pldl1keep, [{xa}]",
    "{at}; ldar {xb}, [{xa}]; stlrh {wc}, [{xa}]; ldapr {xd}, [{xa}]; dmb ish",
    "{at}; stlur {xb}, [{xa}, 8]; ldapur {xc}, [{xa}, 8]",
    "ldr {xa}, literals; ldrsw {xb}, literals + 4; ldr {wc}, literals + 8",
    "ldr q{v}, literals; ldr d{u}, literals + 8; prfm pldl1keep, literals",
]
ATOMICS = [
    "{at}; ldaddal {xb}, {xc}, [{xa}]",
    "{at}; swpb {wb}, {wb}, [{xa}]",
    "{at}; ldr {xb}, [{xa}]; casal {xb}, {xc}, [{xa}]",
    "casp {p}, {p1}, {q}, {q1}, [sp]",
    "ldp {p}, {p1}, [sp]; caspal {p}, {p1}, {q}, {q1}, [sp]",
]
# The kernel's single-stepping never gets through these.
EXCLUSIVES = [
    "{at}; 1: ldxr {xb}, [{xa}]; add {xb}, {xb}, {xc}; stlxr {wd}, {xb}, [{xa}]; cbnz {wd}, 1b",
    "{at}; 1: ldaxrb {wb}, [{xa}]; tbz {wb}, 0, 2f; stxrb {wd}, {wc}, [{xa}]; cbnz {wd}, 1b; 2: clrex; mov {wd}, 0",
    "{at}; 1: ldxp {xb}, {xc}, [{xa}]; stxp {wd}, {xe}, {xb}, [{xa}]; cbnz {wd}, 1b",
    "1: ldxp xzr, {xb}, [sp]; stlxp {wd}, {xb}, {xc}, [sp]; cbnz {wd}, 1b",
    "ldxr {xb}, [sp]; clrex; stxr {wa}, {xc}, [sp]",
]
VECTORS = [
    "fmov d{v}, {xb}; cnt v{u}.8b, v{v}.8b; fmov {xa}, d{u}",
    "scvtf d{v}, {xb}; fsqrt d{u}, d{v}; fcvtzs {xa}, d{u}",
    "dup v{v}.4s, {wb}; mla v{u}.4s, v{v}.4s, v{v}.4s; umov {wa}, v{u}.h[5]",
    "ins v{v}.d[1], {xa}; aese v{u}.16b, v{v}.16b",
    "{at}; ld1 {{v{v}.16b}}, [{xa}], 16; st1 {{v{u}.s}}[1], [{xa}], {xb}",
    "{at}; stp q{v}, q{u}, [{xa}], 32; ld2r {{v1.2d, v2.2d}}, [{xa}]",
]
SCALABLE = [
    "and {xb}, {xb}, 7; whilelo p{m}.d, {xb}, {xc}; cntp {xa}, p{m}, p{m}.d",
    "{at}; and {xb}, {xb}, 7; ld1d z{v}.d, p{m}/z, [{xa}, {xb}, lsl 3]",
    "{at}; st1w z{v}.s, p{m}, [{xa}, 1, mul vl]",
    "{at}; index z{u}.d, 0, 3; ld1d z{v}.d, p{m}/z, [{xa}, z{u}.d, lsl 3]",
    "index z{v}.d, {xb}, {xc}; lastb {xa}, p{m}, z{v}.d",
    "movprfx z{v}, z{u}; insr z{v}.d, {xa}; rev z{v}.d, z{v}.d",
    "incd {xa}; addvl {xb}, {xc}, 3; rdvl {xd}, 1",
]
# Keys differ from run to run, so no signature stays in a register.
SIGNING = [
    "adr {xa}, literals; pacia {xa}, {xb}; autia {xa}, {xb}",
    "adr x17, literals; pacib1716; autib1716",
    "{at}; pacdza {xa}; ldraa {xb}, [{xa}, 8]; xpacd {xa}",
    "adr {xa}, 1f; pacia {xa}, {xb}; braa {xa}, {xb}; udf 0; 1: xpaci {xa}",
    "adr {xa}, 1f; pacizb {xa}; brabz {xa}; udf 0; 1: xpaci {xa}",
]
BRANCHES = [
    "b 1f; udf 0; 1:",
    "adr {xa}, 1f; br {xa}; udf 0; 1:",
    "adr {xa}, 1f; ret {xa}; udf 0; 1:",
    "adr {xa}, 1f; and {xb}, {xb}, 12; add {xa}, {xa}, {xb}; br {xa}; 1: nop; nop; nop",
    "isb",
]
# After each, the first SVE instruction traps, and the emulated PMU counts that one twice.
SYSTEM_CALLS = ["mov {xb}, x8; mov x8, 174; svc 0; mov x0, 0; mov x8, {xb}"]


class Generator:
    def __init__(self, seed, extra):
        self.random = random.Random(seed)
        self.classes = [INTEGERS] * 4 + [MEMORY] * 2 + [ATOMICS, VECTORS, SCALABLE, SIGNING, BRANCHES]
        self.classes += [extra] * bool(extra)
        self.lines = []
        self.labels = 0

    def registers(self):
        """The three that translated code keeps for itself come up most."""
        return sorted(range(31), key=lambda number: self.random.random() / (8 if 16 <= number <= 18 else 1))[:6]

    def emit(self, template):
        chosen, pick = self.registers(), self.random
        words = {
            f"{width}{name}": f"{width}{number}"
            for name, number in zip("abcdef", chosen, strict=True)
            for width in "xw"
        }
        p, q = pick.sample([0, 2, 14, 16, 18, 28], 2)
        v, u = pick.sample(range(30), 2)
        offset = pick.randrange(64, DATA - 512, 16)
        words |= {
            "p": f"x{p}",
            "p1": f"x{p + 1}",
            "q": f"x{q}",
            "q1": f"x{q + 1}",
            "v": v,
            "u": u,
            "m": pick.randrange(8),
        }
        words |= {"offset": offset, "at": f"add {words['xa']}, sp, {offset}", "cond": pick.choice(CONDITIONS)}
        self.lines.append(template.format(**words, imm=pick.randrange(4096), bit=pick.randrange(64)))
        if pick.random() < 0.5:
            self.lines.append(
                f"fmov d30, x{pick.choice(chosen[:3])}; usra v31.2d, v31.2d, 3; add v31.2d, v31.2d, v30.2d"
            )

    def call(self, callee):
        direct = ["bl CALLEE"] * 3
        indirect = ["adr {xa}, CALLEE; blr {xa}", "adr x17, CALLEE; paciza x17; blraaz x17; mov x17, 0"]
        choice = self.random.choice(direct + indirect)
        self.emit(choice.replace("CALLEE", callee) + "; xpaclri")

    def body(self, length, callees, depth=0):
        for _ in range(length):
            chance = self.random.random()
            if chance < 0.15 and depth < 2:
                self.labels += 1
                label = f".L{self.labels}"
                self.emit(self.random.choice(["b.{cond}", "cbz {wa},", "cbnz {xa},", "tbz {xa}, {bit},"]) + " " + label)
                self.body(self.random.randrange(4), callees, depth + 1)
                self.lines.append(f"{label}:")
            elif chance < 0.2 and callees:
                self.call(self.random.choice(callees))
            else:
                self.emit(self.random.choice(self.random.choice(self.classes)))

    def function(self, name, depth, callees):
        """Its first instruction clears x17, which may hold a signed pointer."""
        place = f"[sp, {SAVED + 16 + 8 * depth}]"
        signs = self.random.random() < 0.3
        self.lines.append(
            f".type {name}, %function; {name}: mov x17, 9; {'paciasp;' * signs} str x30, {place}; xpaclri"
        )
        self.body(self.random.randrange(1, 25), callees)
        self.lines.append(f"ldr x30, {place}; {self.random.choice(['autiasp; ret', 'retaa']) if signs else 'ret'}")

    def system_call(self, number, *arguments):
        self.lines += [f"ldr x{i}, ={argument}" for i, argument in enumerate(arguments)]
        self.lines.append(f"mov x8, {number}; svc 0")

    def program(self, rounds, timer):
        self.lines.append(".globl _start; _start: ldr x0, =data; mov sp, x0; movi v31.2d, 0")
        self.system_call(132, "signal_stack", 0)
        self.system_call(134, 14, "action", 0, 8)
        self.system_call(103, 0, "timer", 0)
        self.lines.append(f"ldr x0, ={rounds}; str x0, [sp, {SAVED + 8}]")
        self.lines += [f"ldr x{number}, ={self.random.getrandbits(64)}" for number in range(31)]
        self.lines.append("cmp x0, x1; ptrue p0.b; round:")
        leaves, middles = [f"leaf_{i}" for i in range(6)], [f"middle_{i}" for i in range(4)]
        for name in middles:
            self.call(name)
            self.body(12, leaves)
        self.lines.append(
            f"str x0, [sp, {SAVED}]; ldr x0, [sp, {SAVED + 8}]; subs x0, x0, 1; str x0, [sp, {SAVED + 8}]"
        )
        self.lines.append(f"ldr x0, [sp, {SAVED}]; b.ne round")
        self.lines += [f"str x{number}, [sp, {DATA + 8 * number}]" for number in range(31)]
        self.lines.append(f"str d31, [sp, {DATA + 8 * 31}]")
        self.lines += [f"str d{number}, [sp, {DATA + 8 * (32 + number)}]" for number in range(30)]
        self.system_call(103, 0, "never", 0)
        self.system_call(64, 1, "ticks", 16 + SAVED)
        self.system_call(93, 0)
        self.lines.append("handler: ldr x16, =ticks; ldr x18, [x16]; add x18, x18, 1; str x18, [x16]; ret; .ltorg")
        for name in leaves:
            self.function(name, 1, [])
        for name in middles:
            self.function(name, 0, leaves)
        noise = ", ".join(str(self.random.getrandbits(64)) for _ in range(DATA // 8))
        self.lines += [
            ".balign 16; literals: .quad 0x8123456789abcdef, 0xfedcba9876543210",
            f".data; .balign 16; ticks: .quad 0, 0; data: .quad {noise}; .skip 1024",
            "signal_stack: .quad 1f, 0, 65536; action: .quad handler, 0x08000000, 0, 0",
            f"timer: .quad 0, {150 * timer}, 0, {150 * timer}; never: .quad 0, 0, 0, 0",
            ".bss; .balign 16; 1: .skip 65536",
        ]
        return "\n".join(self.lines) + "\n"


def generate(seed, rounds, extra=(), timer=False):
    """The program prints 16 bytes with the number of signals that it took, and then its state."""
    return Generator(seed, extra).program(rounds, timer)
