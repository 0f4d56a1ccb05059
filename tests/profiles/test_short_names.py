"""Long names are shortened for people, and stay whole for programs."""

import random

import pytest

from profiles.handmade import Function, as_json, text_of, write
from profiles.test_compare import loop

TEXT = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"
LONG = f"{TEXT}, {TEXT}"


def profile_of(path, names):
    return write(path, [Function(name, (len(names) - i,)) for i, name in enumerate(names)])


def shown(path, names):
    report = text_of("report", profile_of(path, names), "--by", "function", "--top", str(len(names)))
    return [line.partition("  app    ")[2] for line in report.splitlines()[4:]]


@pytest.mark.parametrize(
    "cases",
    [
        {
            "std::vector<int>::push_back(int const&)": "std::vector<int>::push_back(int const&)",
            f"std::map<{LONG} >::find({TEXT} const&) const": "std::map<…>::find(…) const",
            f"bool operator< <{LONG} >(int, {TEXT})": "bool operator< <…>(…)",
            f"Less<int, {LONG} >::operator()({TEXT})": "Less<…>::operator()(…)",
            f"(anonymous namespace)::put({TEXT}, {LONG})": "(anonymous namespace)::put(…)",
            f"f({TEXT}, Box<{TEXT} >)": "f(std::__cxx11::basic_string<…>, Box<…>)",
            f"<a::Map<{LONG}, fn(u8) -> u8> as core::Drop>::drop": "<a::Map<…> as core::Drop>::drop",
            "_Z" + "x" * 2000: "_Z" + "x" * 98 + "…" + "x" * 49,
        },
        {
            f"Map<{LONG}, Pair<{TEXT}, int> >::find({TEXT})": "Map<…int…>::find(…)",
            f"Map<{LONG}, Pair<{TEXT}, long> >::find({TEXT})": "Map<…long…>::find(…)",
            f"g({LONG}, {TEXT}, char, bool)": "g(…char…)",
            f"g({LONG}, {TEXT}, short, bool)": "g(…short…)",
        },
    ],
    ids=["alone", "alike"],
)
def test_what_is_kept(cases, tmp_path):
    assert shown(tmp_path / "p", list(cases)) == list(cases.values())


def test_names_that_differ_still_do_and_each_finds_its_function(tmp_path):
    chance = random.Random(1)

    def arguments(depth):
        return ", ".join(kind(depth) for _ in range(chance.randint(1, 3)))

    def kind(depth):
        return (
            chance.choice(["int", "char*", "é[2]", TEXT])
            if chance.random() < depth / 3
            else f"V<{arguments(depth + 1)}>"
        )

    names = sorted({f"Box<{LONG}, {arguments(1)}>::get({arguments(2)})" for _ in range(300)})
    short = shown(tmp_path / "p", names)
    assert len(set(short)) == len(names) > 200
    assert sum(map(len, short)) < sum(map(len, names)) / 4
    for name, pattern in chance.sample(list(zip(names, short, strict=True)), 10):
        assert name in [
            row["name"] for row in as_json("report", tmp_path / "p", "--only-function", pattern)["functions"]
        ]


def test_only_formats_for_people_shorten(tmp_path):
    name = f"std::map<{LONG} >::find({TEXT})"
    old, new = profile_of(tmp_path / "old", ["main", name]), profile_of(tmp_path / "new", [name, "main"])
    for command in ["report", new], ["diff", old, new]:
        for form in "text", "markdown", "csv", "json":
            output = text_of(*command, "--format", form)
            assert (name if form in ("csv", "json") else "std::map<…>::find(…)") in output


def test_a_markdown_summary_starts_with_its_verdict(tmp_path):
    old, new = write(tmp_path / "old", [Function("f", (100,))]), write(tmp_path / "new", [Function("f", (150,))])
    gate = "--format", "markdown", "--fail-above", "1%"
    assert text_of("diff", *gate, old, new, status=1).startswith("### The gate failed")
    assert text_of("diff", *gate, new, old).startswith("### The gate passed")
    several = text_of("compare", *gate, loop(100), loop(49), loop(202), status=1)
    assert several.startswith("### The gate failed for 1 of 2\n")
