"""Runs the real Valgrind or tally in its place, and reads the files that they write."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from support import BUILD, Result, require, run

STAND_IN = BUILD / "valgrind" / "valgrind"
CACHES = ("--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64")


@dataclass
class Part:
    header: dict = field(default_factory=dict)
    own: dict = field(default_factory=lambda: defaultdict(Counter))  # by function
    places: dict = field(default_factory=lambda: defaultdict(Counter))  # by function, file's name and position
    calls: dict = field(default_factory=lambda: defaultdict(Counter))  # by caller and callee; also has "calls"

    @property
    def totals(self):
        return sum(self.own.values(), Counter())


def moved(base, word):
    return base if word == "*" else base + int(word, 0) if word[0] in "+-" else int(word, 0)


def read_parts(path):
    """Reads either format. Events that are 0 are left out."""
    parts, names, current, position, pending = [Part()], {}, {}, [0, 0], None
    for line in Path(path).read_text().splitlines():
        part = parts[-1]
        if match := re.match(r"(ob|fl|fi|fe|fn|cob|cfi|cfn)=(\(\d+\))? ?(.*)", line):
            label, number, name = match.groups()
            key = ({"ob": "o", "fn": "n"}.get(label[-2:], "f"), number)
            names[key] = name or names[key]
            current["fl" if label in ("fi", "fe") else label] = names[key]
        elif line.startswith("calls="):
            pending = int(line[len("calls=") :].split()[0])
        elif re.match(r"[-+*\d]", line):
            words, width = line.split(), len(part.header.get("positions", "line").split())
            here = list(map(moved, position, words[:width]))
            cost = +Counter(dict(zip(part.header["events"].split(), map(int, words[width:]), strict=False)))
            if pending is None:
                position = here
                part.own[current["fn"]] += cost
                part.places[(current["fn"], Path(current["fl"]).name, *here)] += cost
            else:
                part.calls[current["fn"], current["cfn"]] += cost + Counter(calls=pending)
            pending = None
        elif match := re.match(r"(?:desc: )?([\w ]+): *(.*)", line):
            if match[1] == "part" and "part" in part.header:
                parts.append(Part())
            parts[-1].header[match[1]] = match[2].strip()
    return parts if parts[0].header else []


@dataclass
class Profiled:
    result: Result
    folder: Path

    @property
    def names(self):
        return sorted(path.name for path in self.folder.iterdir())

    def parts(self, name="out"):
        return read_parts(self.folder / name)

    @property
    def part(self):
        (only,) = self.parts()
        return only


def profile(folder, *arguments, tool="callgrind", valgrind=STAND_IN, **options):
    folder.mkdir(exist_ok=True)
    words = [f"--tool={tool}", f"--{tool}-out-file=out", *arguments]
    return Profiled(run(valgrind, *words, cwd=folder, **options), folder)


def both(folder, *arguments, **options):
    """tally's run, and Valgrind's."""
    require("valgrind")
    real = profile(folder / "real", *arguments, valgrind="valgrind", **options)
    return profile(folder / "ours", *arguments, **options), real
