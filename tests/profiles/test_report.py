"""`tally report` and `tally annotate`, on profiles whose every figure is known."""

import csv
import io
import json
import re
import unicodedata

import pytest

from profiles.handmade import Function, as_json, column, edit, refusal, sample, text_of, write
from support import TALLY, tally
from support.terminal import shown_on_terminal

AWKWARD = [
    "operator|(A const&, B`x`)",
    '</script><!-- "quoted", \\back',
    "\x1b[31mred\nline\x9b",
    "=HYPERLINK(1)",
    "'); DROP TABLE functions; --",
    "100%s%n",
    "日本語の関数" * 20,
    b"caf\xe9 \xed\xa0\x80 \xc0\xaf",
]


@pytest.fixture
def profile(tmp_path):
    return sample(tmp_path / "app.tally")


@pytest.fixture
def awkward(tmp_path):
    functions = [Function(name, (100 - i,)) for i, name in enumerate(AWKWARD)]
    return write(tmp_path / "awkward.tally", functions, command=["\x1b]0;title\a", "<b>"])


def on_terminal(*arguments, width, env=None):
    return shown_on_terminal(TALLY, *arguments, width=width, env={"TERM": "xterm", "NO_COLOR": "", **(env or {})})


def test_every_list_sums_to_the_totals_largest_first(profile):
    report = as_json("report", profile)
    assert report["totals"] == {"instructions": 1000, "loads": 698, "stores": 297, "branches": 103}
    assert (report["format"], report["source"], report["exit"], report["complete"]) == (1, "exact", {"code": 0}, True)
    assert column(report["functions"]) == [("memcpy", 596), ("sum", 402), ("main", 2)]
    assert column(report["images"]) == [("libc.so.6", 596), ("app", 404)]
    assert column(report["threads"]) == [("worker", 600), ("main", 400)]
    assert column(report["regions"], "entries") == [("setup", 2)]
    for key in "images", "functions", "threads", "processes":
        assert {event: sum(row[event] for row in report[key]) for event in report["totals"]} == report["totals"]


def test_summary(profile):
    text = text_of("report", profile)
    assert text.startswith("tally count: ./app 'an argument'\n")
    assert re.search(r"1,000 +instructions +exact\n", text)
    assert re.search(r"402 +40.20% +902 +101 +0 +101 +1 +app +sum\n", text)
    assert "\x1b" not in text
    assert " \n" not in text


def test_lines(profile):
    rows = as_json("report", profile, "--by", "line")["lines"]
    assert [(row["file"], row["line"], row["instructions"]) for row in rows[:4]] == [
        (None, None, 596),
        ("/src/sum.c", 5, 200),
        ("/src/sum.c", 3, 100),
        ("/src/vector.h", 9, 100),
    ]
    assert sum(row["instructions"] for row in rows) == 1000


def test_instruction_mix(profile):
    report = as_json("report", profile, "--by", "mnemonic")
    mix = {row["name"]: (row["class"], row["instructions"]) for row in report["mnemonics"]}
    assert mix == {
        "vmovdqu": ("vector", 300),
        "paddd": ("vector", 100),
        "addsd": ("scalar", 100),
        "rep movsb": ("general", 296),
        "add": ("general", 100),
        "xor": ("general", 1),
        "jnz": ("branch", 100),
        "ret": ("branch", 2),
        "call": ("branch", 1),
    }
    assert report["vector_share"] == 0.4
    assert re.search(r"400 +40.00% +vector", text_of("report", profile, "--by", "mnemonic"))


@pytest.mark.parametrize("view", ["function", "image", "line", "thread", "process", "mnemonic", "context"])
def test_each_view_as_csv_is_one_table_that_sums(profile, view):
    rows = csv.DictReader(io.StringIO(text_of("report", profile, "--by", view, "--format", "csv")))
    assert sum(int(row["instructions"]) for row in rows) == 1000


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["--sort", "branches"], ["sum", "main", "memcpy"]),
        (["--sort", "name"], ["main", "memcpy", "sum"]),
        (["--sort", "inclusive"], ["main", "sum", "memcpy"]),
        (["--columns", "stores,loads"], ["memcpy", "main", "sum"]),
        (["--top", "1"], ["memcpy"]),
    ],
)
def test_sort_and_top(profile, options, names):
    report = json.loads(text_of("report", profile, "--format", "json", *options))
    assert [row["name"] for row in report["functions"]] == names


def test_top_says_what_it_left_out_and_spares_the_json_file(profile, tmp_path):
    text = text_of("report", profile, "--by", "function", "--top", "1", "--json", tmp_path / "all.json")
    assert "and 2 more" in text
    assert len(json.loads((tmp_path / "all.json").read_text())["functions"]) == 3


@pytest.mark.parametrize(
    ("options", "total"),
    [
        (["--only-image", "app"], 404),
        (["--only-image", "/opt/lib*"], 596),
        (["--exclude-image", "libc*"], 404),
        (["--only-function", "m*"], 598),
        (["--only-function", "main", "--only-function", "sum"], 404),
        (["--only-image", "app", "--exclude-function", "main"], 402),
    ],
)
def test_filters_change_the_totals(profile, options, total):
    report = as_json("report", profile, "--by", "line", *options)
    assert report["totals"]["instructions"] == sum(row["instructions"] for row in report["lines"]) == total
    assert report["threads"] == []


def test_names_that_look_like_globs_match_themselves(tmp_path):
    path = write(tmp_path / "p", [Function("f", (5,), "[jit]"), Function("A::get(char*)", (7,))])
    assert as_json("report", path, "--only-image", "[jit]")["totals"]["instructions"] == 5
    assert as_json("report", path, "--only-function", "A::get")["totals"]["instructions"] == 7


@pytest.mark.parametrize(
    ("pattern", "chosen"),
    [
        ("*::parse", {"P::parse(int)"}),
        ("name", {"name[abi:cxx11](int)"}),
        ("P::get", {"int P::get<int>(int)", "B<a, b> P::get<B<a, b> >(B<a, b>) const"}),
        ("P::get<int>", {"int P::get<int>(int)"}),
        ("P::*t", {"int P::get<int>(int)", "B<a, b> P::get<B<a, b> >(B<a, b>) const"}),
        ("*::hide", {"(anonymous namespace)::hide()"}),
        ("operator<", {"operator<(P, P)"}),
        ("B", set()),
        ("new", set()),
    ],
)
def test_a_cxx_function_matches_by_the_name_in_its_source(tmp_path, pattern, chosen):
    others = {"main", "void f<a, P::get<int> >(P::parse (*)())", "B<int>::size()", "operator new(unsigned long)"}
    path = write(tmp_path / "p", [Function(name, (1,)) for name in chosen | others])
    kept = as_json("report", path, "--exclude-function", pattern)["functions"]
    assert {row["name"] for row in kept} == others


def test_an_exclusion_that_matches_nothing_is_pointed_out(profile):
    assert "nothing that ran matches" in text_of("report", profile, "--exclude-image", "libz*")


def test_groups_take_functions_or_images_first_match_first(profile):
    report = as_json("report", profile, "--group", "hot=su*, nothing", "--group", "C=libc*,sum")
    assert column(report["groups"]) == [("C", 596), ("hot", 402), ("other", 2)]


def test_callers_and_callees(profile):
    callers = as_json("report", profile, "--callers", "memcpy")["call_graph"]
    assert [(row["caller"], row["call_count"], row["instructions"]) for row in callers] == [
        ("sum", 5, 500),
        ("main", 2, 96),
    ]
    callees = as_json("report", profile, "--callees", "main")["call_graph"]
    assert [(row["callee"], row["instructions"]) for row in callees] == [("sum", 902), ("memcpy", 96)]


def test_recursion_is_counted_once_however_deep(tmp_path):
    depth = 100_000
    contexts = [(None, 0, 1, (1,))] + [(i, 1 + i % 2, 1, (3,)) for i in range(depth)]
    functions = [Function("main", (1,)), Function("even", (depth // 2 * 3,)), Function("odd", (depth // 2 * 3,))]
    path = write(tmp_path / "p", functions, contexts=contexts)
    rows = as_json("report", path)["functions"]
    inclusive = {row["name"]: (row["inclusive"]["instructions"], row["call_count"]) for row in rows}
    assert inclusive == {
        "main": (3 * depth + 1, 1),
        "even": (3 * depth, depth // 2),
        "odd": (3 * depth - 3, depth // 2),
    }
    assert "and 99,941 more" in text_of("report", path, "--by", "context")


def test_context_tree(profile):
    tree = re.findall(r"% +[\d,]+ +\d+  (.*)", text_of("report", profile, "--by", "context"))
    assert tree == ["main", " sum", "  memcpy", " memcpy"]


def test_hit_rates_are_labelled_simulated(tmp_path):
    cache = ["data_reads", "data_writes", "i1_misses", "d1_read_misses", "d1_write_misses"]
    cache += ["ll_instruction_misses", "ll_read_misses", "ll_write_misses"]
    events = ["instructions", "loads", "stores", "branches", *cache]
    cost = (1000, 300, 100, 0, 300, 100, 10, 30, 10, 1, 3, 1)
    path = write(tmp_path / "p", [Function("f", cost)], events=events, sources=dict.fromkeys(cache, "simulated"))
    report = as_json("report", path)
    assert [report[f"{level}_hit_rate"] for level in ("i1", "d1", "ll")] == [0.99, 0.9, 0.9]
    assert report["functions"][0]["d1_hit_rate"] == 0.9
    text = text_of("report", path, "--by", "function")
    assert "simulated" in text
    assert re.search(r"90.00% +90.00% +99.00% +app +f", text)


def test_a_killed_run_says_so(tmp_path):
    path = write(tmp_path / "p", [Function("f", (1,))], status=-9, complete=False, warnings=["it was killed"])
    assert as_json("report", path)["exit"] == {"signal": 9}
    assert re.search(r"signal 9.*it was killed.*incomplete", text_of("report", path), re.DOTALL)


def test_counts_keep_all_their_digits(tmp_path):
    path = write(tmp_path / "p", [Function("f", (2**63 - 1,))])
    assert as_json("report", path)["totals"]["instructions"] == 2**63 - 1
    assert "9,223,372,036,854,775,807" in text_of("report", path)


def test_awkward_names_survive_json(awkward):
    text = text_of("report", awkward, "--format", "json")
    assert "</" not in text
    names = [row["name"] for row in json.loads(text.encode())["functions"]]
    assert names == [*AWKWARD[:-1], AWKWARD[-1].decode(errors="replace")]


@pytest.mark.parametrize("form", ["text", "markdown", "csv", "folded", "callgrind"])
def test_awkward_names_carry_no_control_codes(awkward, form):
    text = text_of("report", awkward, "--format", form)
    assert not [c for c in text if unicodedata.category(c) in ("Cc", "Cs") and c != "\n"]
    assert r"\x1b[31mred\x0aline" in text


def test_awkward_names_stay_in_their_cells(awkward):
    rows = list(csv.DictReader(io.StringIO(text_of("report", awkward, "--format", "csv"))))
    assert [rows[i]["function"] for i in (0, 1, 3)] == [AWKWARD[0], AWKWARD[1], "'" + AWKWARD[3]]
    markdown = text_of("report", awkward, "--by", "function", "--format", "markdown")
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in markdown.splitlines() if line.startswith("|")}) == 1
    assert r"`` operator\|(A const&, B`x`) ``" in markdown
    assert r"\<b\>" in markdown


@pytest.mark.parametrize("width", [50, 80, 132])
def test_tables_fit_the_terminal(awkward, width):
    text = on_terminal("report", awkward, width=width, env={"NO_COLOR": "1"})
    assert "\x1b" not in text
    widths = [sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in text.splitlines()[1:]]
    assert width - 1 <= max(widths) <= width


def test_a_terminal_gets_colour(profile):
    assert "\x1b[1m" in on_terminal("report", profile, width=80)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--by", "functoin"], "--by: 'functoin' is not one of function, image"),
        (["--format", "xml"], "not one of text, markdown"),
        (["--top", "0"], "at least 1"),
        (["--top", "-3"], "not a whole number"),
        (["--top"], "--top needs a value"),
        (["--json", "--"], "--json needs a value"),
        (["--json", "--quiet"], "--json needs a value"),
        (["--sort", "cycles"], "no event 'cycles'; it has instructions, loads"),
        (["--only-image", "nothing"], "select nothing that ran; the images are: app, libc.so.6"),
        (["--group", "GC"], "'GC=GC_*,libgc*'"),
        (["--by", "opcode"], "`tally opcodes`"),
        (["--callers", "main"], "no calls from '*' to 'main'"),
        (["--json", "/no/such/folder/x"], "cannot write /no/such/folder/x: No such file"),
        (["--json", "/dev/full"], "No space left"),
        (["--json", "/tmp"], "Is a directory"),
        (["--frobnicate"], "no option --frobnicate"),
        (["second.tally"], "usage: tally report"),
    ],
)
def test_bad_options_name_the_cause(profile, options, cause):
    assert cause in refusal("report", profile, *options)


def test_an_output_never_replaces_the_input(profile):
    before = profile.read_bytes()
    assert "both an input and an output" in refusal("report", profile, "--json", f"{profile.parent}/./app.tally")
    assert profile.read_bytes() == before


def test_every_command_has_help_with_examples():
    commands = re.findall(r"^  ([a-z]+)  ", text_of("--help"), re.MULTILINE)
    assert {"count", "compare", "diff", "report", "annotate", "merge"} <= set(commands)
    for command in commands:
        assert f"  tally {command}" in text_of(command, "--help")
    assert re.fullmatch(r"tally \d+\.\d+\.\d+\n", text_of("--version"))
    assert "is not a command" in refusal("cuont")
    assert tally().status == 2


def test_annotate_shows_source_and_assembly(tmp_path):
    source = tmp_path / "sum.c"
    source.write_bytes(b"".join(b"\tline %d\r\n" % number for number in range(1, 13)))
    text = text_of("annotate", sample(tmp_path / "p", str(source)), "sum")
    assert re.search(r"200 +49.75% +100 +5 {10}line 5\n +6 +line 6\n", text)
    assert re.search(r"100 +24.88% +100 +0x1102 +sum.c:5 +add eax, \[rdi\]", text)
    assert "/src/vector.h is not here" in text


def test_annotate_finds_moved_sources_and_names_call_targets(profile, tmp_path):
    (tmp_path / "sum.c").write_text("\n" * 10 + "sum();\n")
    (main,) = as_json("annotate", profile, "main", "--source-dir", tmp_path)["functions"]
    assert [(row["line"], row["text"]) for row in main["lines"]] == [(11, "sum();"), (12, None)]
    assert [row["text"] for row in main["assembly"]] == ["call 0x1100 <sum>", "ret"]


def test_annotate_chooses_functions(profile):
    assert column(as_json("annotate", profile)["functions"]) == [("memcpy", 596)]
    assert column(as_json("annotate", profile, "m*")["functions"]) == [("memcpy", 596), ("main", 2)]
    assert "did you mean: memcpy" in refusal("annotate", profile, "cpy")


def test_regions_and_opcodes_keep_their_shares_under_a_filter(tmp_path):
    profile = sample(tmp_path / "p", opcodes=[("ADD", 5, (250,))])
    for view, row in ("region", r"40 +4\.00% .* setup"), ("opcode", r"250 +25\.00% .* ADD"):
        assert re.search(row, text_of("report", profile, "--by", view, "--only-function", "main"))


@pytest.mark.parametrize("form", ["csv", "folded"])
def test_formats_with_no_place_for_warnings_give_them_on_stderr(tmp_path, form):
    result = tally("report", sample(tmp_path / "p", warnings=["a child ran bare"], complete=False), "--format", form)
    assert result.stderr == "tally: a child ran bare\ntally: the profile is incomplete\n"
    assert "bare" not in result.stdout


def test_json_has_the_averages_per_opcode_and_reduction(tmp_path):
    profile = sample(tmp_path / "p")
    assert "per_opcode" not in as_json("report", profile)
    event = "INSERT INTO events VALUES ({}, '{}', 'exact', 0, {}, NULL, NULL, 1.0, NULL, 0);".format
    edit(profile, event(4, "opcodes", 40) + event(5, "reductions", 8))
    report = as_json("report", profile, "--group", "copy=memcpy")
    assert (report["per_opcode"]["instructions"], report["per_opcode"]["reductions"]) == (1000 / 40, 8 / 40)
    assert (report["per_reduction"]["loads"], report["per_reduction"]["opcodes"]) == (698 / 8, 40 / 8)
    assert [row["per_reduction"]["instructions"] for row in report["groups"]] == [596 / 8, 404 / 8]


def test_ir_has_lines_but_no_machine_code(tmp_path):
    code = [(0, "", "/src/f.c", 3, (70,)), (1, "", None, 0, (30,))]
    profile = write(tmp_path / "p", [Function("f", code=code)])
    edit(profile, "UPDATE run SET collector = 'ir'")
    text = text_of("annotate", profile)
    assert re.search(r"70 +70\.00% +3\n", text) and "30 more are on no line" in text and "unknown" not in text
    assert "--by opcode" in refusal("report", profile, "--by", "mnemonic")
