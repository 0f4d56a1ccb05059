"""The straight-line statements of generated programs, in every addressing form."""

from engine.listing import CONDITIONAL, LOAD, PREFETCH, STORE, SYSCALL, UPDATE

REGISTERS = ("rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", *(f"r{number}" for number in range(8, 16)))
CONDITIONS = ("o", "no", "b", "ae", "z", "nz", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g")
SUFFIXES = {1: "b", 2: "w", 4: "l", 8: "q"}
FLAGS_MASK = 0xCD5  # the status flags and the direction flag; single-stepping shows in the others
DATA_SIZE = 1024
NEEDS = ("avx2", "bmi2", "adx")

# In templates, {a} and {b} are registers of one width and {s} is its suffix, {p} and {q} are 64-bit registers, {i} is
# a small immediate, {c} a condition, {m} a memory operand, and {x} and {y} are numbers of vector registers.
REGISTER_FORMS = (
    *(f"{name} {{b}}, {{a}}" for name in ("add", "sub", "adc", "sbb", "xor", "and", "or", "cmp", "test", "mov")),
    *(f"{name} ${{i}}, {{a}}" for name in ("add", "adc", "cmp", "shl", "shr", "sar", "rol", "ror", "rcl", "rcr")),
    *(f"{name} %cl, {{a}}" for name in ("shl", "sar", "rol")),  # a count of zero leaves the flags alone
    *(f"{name} {{a}}" for name in ("inc", "dec", "neg", "not", "mul")),
    *(f"{name} {{q}}, {{p}}" for name in ("imul", "bt", "btc", "bsf", "popcnt", "tzcnt", "adcx", "adox", "xadd")),
    *("shl $0, {a}", "shl $64, {p}", "shld ${i}, {q}, {p}", "shrd %cl, {q}, {p}", "andn {q}, {p}, {p}", "bswap {p}"),
    *("cmov{c} {q}, {p}", "set{c} %al", "lahf", "sahf", "cmc", "stc", "clc", "cqo", "xchg %ah, %cl", "nop"),
    *("vmovq {p}, %xmm{x}", "vmovq %xmm{x}, {p}", "vpaddq %ymm{x}, %ymm{y}, %ymm{y}", "vptest %ymm{x}, %ymm{y}"),
)
MEMORY_FORMS = {
    LOAD: (
        *(f"{name} {{m}}, {{a}}" for name in ("mov", "add", "adc", "xor", "cmp")),
        *("cmp{s} ${i}, {m}", "test {a}, {m}", "mul{s} {m}", "movzbq {m}, {p}", "movslq {m}, {p}", "mov {m}, %rax"),
        *("imul $1000, {m}, {p}", "cmov{c} {m}, {p}", "mulx {m}, {p}, {q}", "shlx {p}, {m}, {q}", "btq ${i}, {m}"),
        *("movdqu {m}, %xmm{x}", "vpxor {m}, %ymm{x}, %ymm{y}", "vpshufd ${i}, {m}, %ymm{x}", "andn {m}, {p}, {q}"),
    ),
    STORE: ("mov {a}, {m}", "mov{s} ${i}, {m}", "set{c} {m}", "vmovdqu %ymm{x}, {m}", "vpextrb ${i}, %xmm{x}, {m}"),
    UPDATE: (
        *(f"{name} {{a}}, {{m}}" for name in ("add", "sbb", "xor", "xadd", "cmpxchg")),
        *("inc{s} {m}", "neg{s} {m}", "not{s} {m}", "rol{s} %cl, {m}", "addq $100000, {m}", "cmpxchg8b {m}"),
    ),
    PREFETCH: ("prefetcht0 {m}", "prefetchnta {m}"),
    (): ("nopl {m}",),
}


def sized(register, size):
    if size == 8:
        return register
    if register[1].isdigit():
        return register + {1: "b", 2: "w", 4: "d"}[size]
    return {1: register[1:].removesuffix("x") + "l", 2: register[1:], 4: "e" + register[1:]}[size]


class Statements:
    def __init__(self, generator, listing):
        self.random = generator
        self.out = listing
        self.emit = listing.emit
        self.zone = 0
        self.hash = self.choose("rbx", "rbp", "r8", "r9", "r10", "r12", "r13", "r14", "r15")

    def choose(self, *choices):
        return self.random.choice(choices)

    def register(self, *excluded):
        return self.choose(*(name for name in REGISTERS if name != self.hash and name not in excluded))

    def immediate(self):
        return self.random.randrange(-(2**31), 2**31)

    def fold(self, register):
        self.emit(f"crc32 %{register}, %{self.hash}")

    def stir(self):
        self.fold(self.register())

    def plain(self):
        weights = {
            self.on_registers: 10,
            self.on_memory: 8,
            self.address_only: 1,
            self.through_stack: 1,
            self.red_zone: 1,
            self.read_flags: 2,
            self.string: 0.5,
            self.cheap_system_call: 0.05,
        }
        self.random.choices(list(weights), list(weights.values()))[0]()

    def fill(self, template, kind=(), memory=None):
        size, first, second = self.choose(1, 2, 4, 8, 8), self.register(), self.register()
        fields = {"a": f"%{sized(first, size)}", "b": f"%{sized(second, size)}", "p": f"%{first}", "q": f"%{second}"}
        fields |= {"s": SUFFIXES[size], "i": self.random.randrange(32), "c": self.choose(*CONDITIONS), "m": memory}
        self.emit(template.format(**fields, x=self.random.randrange(16), y=self.random.randrange(16)), kind)
        if self.choose(True, False):
            self.fold(first)

    def on_registers(self):
        self.fill(self.choose(*REGISTER_FORMS))

    def operand(self):
        """Sets up the registers of a random memory operand, and returns it."""
        offset, scale = 8 * self.random.randrange(64), self.choose(1, 2, 4, 8)
        base = self.register()
        index = self.register(base)
        near = f"near{self.zone}+{offset}(%rip)"
        form = self.choose(
            *(
                near,
                near,
                near,
                f"data+{offset}",
                f"%gs:{offset}",
                f"%fs:{offset}",
                "(%{base})",
                f"{offset}(%{{base}})",
            ),
            *(f"{offset}(%{{base}},%{{index}},{scale})", f"data+{offset}(,%{{index}},{scale})"),
            *(f"{offset}(%{{base32}},%{{index32}},{scale})", f"%gs:{offset}(%{{index}})", "%fs:(,%{index},8)"),
            f"%gs:{offset}(%{{index32}},%{{index32}},{scale})",
        )
        if "{base" in form:
            ignored = 1 << 40 if "{base32" in form else 0
            self.emit(f"movabs $data+{ignored}, %{base}")
        if "{index" in form:
            self.emit(f"mov ${self.random.randrange(32)}, %{index}")
        return form.format(base=base, index=index, base32=sized(base, 4), index32=sized(index, 4))

    def on_memory(self):
        kind = self.choose(LOAD, LOAD, LOAD, LOAD, STORE, STORE, UPDATE, UPDATE, PREFETCH, ())
        self.fill(self.choose(*MEMORY_FORMS[kind]), kind, self.operand())

    def address_only(self):
        self.fill(self.choose("lea {m}, {p}", "lea {m}, %eax"), (), self.operand().split(":")[-1])

    def through_stack(self):
        self.fill(*self.choose(("push {p}", STORE), ("push ${i}", STORE), ("pushq {m}", UPDATE)), self.operand())
        self.fill(*self.choose(("pop {p}", LOAD), ("popq {m}", UPDATE)), self.operand())

    def red_zone(self):
        slot, label = f"{-8 * self.random.randint(1, 16)}(%rsp)", self.out.new_label()
        self.fill("mov {p}, {m}", STORE, slot)
        self.on_memory()
        self.emit(f"j{self.choose(*CONDITIONS)} {label}", CONDITIONAL)
        self.out.label(label)
        self.emit(f"crc32q {slot}, %{self.hash}", LOAD)

    def read_flags(self):
        self.emit("lahf")
        self.emit("seto %al")
        self.fold("rax")

    def string(self):
        forms = (("rep movs", UPDATE), ("rep stos", STORE), ("rep lods", LOAD), ("repe cmps", LOAD))
        name, kind = self.choose(*forms, ("repne cmps", LOAD), ("repne scas", LOAD), ("movs", UPDATE))
        backwards = self.random.random() < 0.3
        self.emit(f"mov $data+{self.random.randrange(256, 768)}, %esi")
        self.emit(f"mov $data+{self.random.randrange(256, 768)}, %edi")
        self.emit(f"mov ${self.choose(0, 1, 7, 31)}, %ecx")
        if backwards:
            self.emit("std")
        (self.out.emit_rep if "rep" in name else self.emit)(name + self.choose(*SUFFIXES.values()), kind)
        if backwards:
            self.emit("cld")
        self.fold(self.choose("rcx", "rsi", "rdi"))

    def cheap_system_call(self):
        after = self.out.new_label()
        self.emit("mov $-1, %edi")
        self.emit(f"mov ${self.choose(3, 1000)}, %eax")  # close, or no call at all
        self.emit("syscall", SYSCALL)
        self.out.label(after)
        self.read_flags()
        self.emit(f"lea {after}(%rip), %rax")
        self.emit("sub %rcx, %rax")
        self.emit("mov %rax, %rcx")
        self.emit(f"and ${FLAGS_MASK}, %r11")
        self.fold("rcx")
        self.fold("r11")
