"""Runs a program with `--calls`, and checks what must hold of every call graph."""

from collections import Counter

from support import count

OPTIONS = ("--calls", "--by", "context")


def check_graph(report, strays=False):
    """Contexts agree with the counters, function by function. With `strays`, some costs may lack a known caller."""
    events = list(report["totals"])
    roots = [row for row in report["contexts"] if row["parent"] == 0]
    assert {event: sum(row["inclusive"][event] for row in roots) for event in events} == report["totals"]
    own, flat = Counter(), Counter()
    for sums, rows in ((own, report["contexts"]), (flat, report["functions"])):
        for row in rows:
            sums.update({(row["image"], row["name"], event): row[event] for event in events})
    assert own == flat
    if not strays:
        assert not any("no known caller" in note for note in report["notes"])


class Graph:
    def __init__(self, *command, options=(), strays=False, **run_options):
        self.counted = count(*command, options=(*OPTIONS, *options), **run_options)
        self.report = self.counted.report
        check_graph(self.report, strays)
        self.roots = [row["name"] for row in self.report["contexts"] if row["parent"] == 0]
        self.edges = {(row["caller"], row["callee"]): row for row in self.report["call_graph"]}

    def stacks(self, top):
        """For each context from a function named `top` down: its names, joined by spaces, and its row."""
        names = {0: []}
        for row in sorted(self.report["contexts"], key=lambda row: row["id"]):
            above = names[row["parent"]]
            names[row["id"]] = [*above, row["name"]] if above or row["name"] == top else []
            if names[row["id"]]:
                yield " ".join(names[row["id"]]), row

    def tree(self, top):
        """The calls and own instructions of each of those."""
        return {stack: (row["call_count"], row["instructions"]) for stack, row in self.stacks(top)}

    def calls_of(self, name, top="main"):
        """How often the function was called, by stack."""
        return {stack: row["call_count"] for stack, row in self.stacks(top) if row["name"] == name}

    def inclusive(self, name):
        return self.counted.function(name)["inclusive"]["instructions"]
