"""Writes profiles from the schema in docs/profiles.md alone, so that every figure in a test is known beforehand."""

import json
import sqlite3
from collections import Counter
from dataclasses import dataclass, field

from support import tally

EVENTS = ("instructions", "loads", "stores", "branches")


@dataclass
class Function:
    name: str
    cost: tuple = ()  # by default, the sum over `code`
    image: str = "app"
    address: int = 0x1000
    code: list = field(default_factory=list)  # of (address, bytes in hexadecimal, file or None, line, cost)


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def zigzag(value):
    return varint(2 * value if value >= 0 else -2 * value - 1)


def pack(code, files):
    """Spells out every field of every record, which tally's own writer never does."""
    packed, next_address, last_line = b"", 0, 0
    for address, text, file, line, cost in code:
        machine = bytes.fromhex(text)
        mask = varint(sum(1 << event for event, amount in enumerate(cost) if amount))
        packed += bytes([0xF0 | len(machine)]) + machine + zigzag(address - next_address)
        packed += varint(files.index(file) if file else 0) + zigzag(line - last_line)
        packed += mask + mask + b"".join(varint(amount) for amount in cost if amount)
        next_address, last_line = address + len(machine), line
    return packed


def write(path, functions, *, events=EVENTS, sources=None, images=None, facts=None, warnings=(), status=0, **more):
    """Costs are tuples in the order of `events`, and may be cut short.

    images    {name: (kind, build-id)}; by default a name that starts with "lib" is a library, "[jit]" is JIT code
    regions   [(name, entries, cost)], and opcodes likewise; threads and processes [(name, number, cost)]
    contexts  [(parent or None, function's index, calls, cost)]
    runs      the first event's total in each run
    """
    images, sources = images or {}, sources or {}

    def padded(cost):
        return (*cost, *[0] * (len(events) - len(cost)))

    def total(costs):
        return padded([sum(column) for column in zip(*map(padded, costs), strict=True)])

    costs = [padded(f.cost) if f.cost else total([row[4] for row in f.code]) for f in functions]
    names = list(Counter(f.image for f in functions))
    files = list(Counter(row[2] for f in functions for row in f.code if row[2]))
    path.unlink(missing_ok=True)
    database = sqlite3.connect(path)
    database.text_factory = bytes
    database.executescript("PRAGMA synchronous = OFF; PRAGMA application_id = 0x54414c59; PRAGMA user_version = 1")

    def table(name, columns, rows, *, has_cost=False):
        titles = [*columns.split(), *(f'"{event}"' for event in events if has_cost)]
        database.execute(f"CREATE TABLE {name} ({', '.join(titles)})")
        rows = [(*row[:-1], *padded(row[-1])) for row in rows] if has_cost else rows
        database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(titles))})", rows)

    def image_row(name):
        kind = "file" if name.startswith("lib") else "jit" if name == "[jit]" else "executable"
        kind, build_id = images.get(name, (kind, None))
        own = [cost for f, cost in zip(functions, costs, strict=True) if f.image == name]
        return name, f"/opt/{name}", build_id, kind, total(own)

    def numbered(rows):
        return [(index, *row) for index, row in enumerate(rows)]

    ending = (status, None) if status >= 0 else (None, -status)
    table("run", "collector exit_code exit_signal complete", [("count", *ending, more.get("complete", True))])
    table("command", "id word", enumerate(more.get("command", ["./app", "an argument"])))
    table("facts", "key value", (facts or {}).items())
    table("remarks", "kind text", [("warning", text) for text in warnings])
    table(
        "events",
        "id name source in_rows total unit unmeasured counted_share period is_peak",
        numbered(
            (name, sources.get(name, "exact"), True, amount, None, None, 1.0, None, False)
            for name, amount in zip(events, total(costs), strict=True)
        ),
    )
    table("event_runs", "event total", [(0, amount) for amount in more.get("runs", [])])
    table("images", "id name path build_id kind", numbered(map(image_row, names)), has_cost=True)
    rows = [(f.name, names.index(f.image), f.address, cost) for f, cost in zip(functions, costs, strict=True)]
    table("functions", "id name image address", numbered(rows), has_cost=True)
    table("contexts", "id parent function call_count", numbered(more.get("contexts", [])), has_cost=True)
    table("processes", "name pid parent_pid", [(n, p, 1, c) for n, p, c in more.get("processes", [])], has_cost=True)
    table("threads", "name pid tid", [(n, 7, t, c) for n, t, c in more.get("threads", [])], has_cost=True)
    table("regions", "name entries", more.get("regions", []), has_cost=True)
    table("groups", "name", [], has_cost=True)
    table("opcodes", "id name executions", numbered(more.get("opcodes", [])), has_cost=True)
    table("opcodes_inclusive", "opcode", numbered(row[2:] for row in more.get("opcodes", [])), has_cost=True)
    table("opcode_pairs", "first second executions", more.get("opcode_pairs", []))
    table("files", "id path", enumerate(files))
    table("code", "function packed", [(i, pack(f.code, files)) for i, f in enumerate(functions) if f.code])
    database.commit()
    database.close()
    return path


def edit(path, script):
    database = sqlite3.connect(path)
    database.executescript(script)
    database.close()


def as_json(*arguments, status=0):
    result = tally(*arguments, "--json", "-")
    assert result.status == status
    return json.loads(result.stdout)


def text_of(*arguments, status=0):
    result = tally(*arguments)
    assert result.status == status
    return result.stdout


def refusal(*arguments):
    """The one line with which tally refuses."""
    result = tally(*arguments)
    assert result.status == 2
    assert result.stderr.startswith("tally: ")
    assert result.stderr.count("\n") == 1
    return result.stderr


def column(rows, key="instructions"):
    return [(row["name"], row[key]) for row in rows]


def changes(rows, event="instructions"):
    return [(row["name"], row["change"][event]) for row in rows]


def sample(path, source="/src/sum.c", **more):
    """main calls sum, which loops 100 times, and memcpy; sum calls memcpy too. 1,000 instructions."""
    main = [
        (0x1000, "e8fb000000", source, 11, (1, 0, 1, 1)),  # call 0x1100
        (0x1005, "c3", source, 12, (1, 1, 0, 1)),  # ret
    ]
    loop = [
        (0x1100, "31c0", source, 2, (1,)),  # xor eax, eax
        (0x1102, "0307", source, 5, (100, 100)),  # add eax, [rdi]
        (0x1104, "660ffec1", "/src/vector.h", 9, (100,)),  # paddd xmm0, xmm1
        (0x1108, "f20f58c1", source, 5, (100,)),  # addsd xmm0, xmm1
        (0x110C, "75f4", source, 3, (100, 0, 0, 100)),  # jnz 0x1102
        (0x1120, "c3", source, 7, (1, 1, 0, 1)),  # ret
    ]
    copy = [(0x9000, "f3a4", None, 0, (296, 296, 296)), (0x9002, "c5fe6f06", None, 0, (300, 300))]  # rep movsb; vmovdqu
    return write(
        path,
        [
            Function("main", code=main),
            Function("sum", address=0x1100, code=loop),
            Function("memcpy", image="libc.so.6", address=0x9000, code=copy),
        ],
        contexts=[
            (None, 0, 1, (2, 1, 1, 2)),
            (0, 1, 1, (402, 101, 0, 101)),
            (1, 2, 5, (500, 500, 250)),
            (0, 2, 2, (96, 96, 46)),
        ],
        threads=[("main", 7, (400, 198, 297, 103)), ("worker", 8, (600, 500))],
        processes=[("./app", 7, (1000, 698, 297, 103))],
        regions=[("setup", 2, (40, 4))],
        **more,
        facts={"cpu": "x86-64-v3", "mode": "repeatable"},
    )
