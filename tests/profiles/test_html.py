"""`--html`, in headless Chromium. The figures are those of handmade profiles."""

import os
import shutil
from urllib.parse import parse_qsl, urlsplit

import pytest

from profiles.handmade import EVENTS, Function, edit, refusal, sample, write
from profiles.test_compare import loop
from support import build_text, require, tally, wait_until

webdriver = pytest.importorskip("selenium.webdriver", reason="python3-selenium is not installed")
Keys = webdriver.Keys
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
SHOWN = ".panel:not([hidden])"
CODE = ".function:not([hidden]) > .scroll"


class Page:
    def __init__(self, driver, path):
        self.driver, self.path = driver, path

    def open(self, command, *arguments, status=0):
        assert tally(command, "-q", "--html", self.path, *arguments).status == status
        self.driver.get("about:blank")
        self.driver.get(self.path.as_uri())

    def each(self, selector, expression="e.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.driver.execute_script(script, selector)

    def find(self, selector, text=None):
        return next(e for e, own in self.each(selector, "[e, e.textContent]") if text in (None, own))

    def rows(self, within=SHOWN):
        return self.each(f"{within} tbody tr", "[...e.cells].map(cell => cell.textContent)")

    def frames(self):
        """Their names, and their widths in thousandths."""
        width = "Math.round(1000 * parseFloat(e.style.width) / e.parentNode.clientWidth)"
        return sorted(map(tuple, self.each(".frame", f"[e.frame.name, {width}]")))

    def view(self):
        """What the URL holds."""
        return dict(parse_qsl(urlsplit(self.driver.current_url).fragment))

    def visit(self, fragment):
        self.driver.get(f"{self.path.as_uri()}#{fragment}")

    def under(self, heading):
        """The first and last cells of the table under a heading of the Code tab."""
        cells = """[...e.nextElementSibling.querySelectorAll('tbody tr')]
            .map(row => [row.firstChild.textContent, row.lastChild.textContent])"""
        return next(
            rows
            for text, rows in self.each(".relations h3", f"[e.textContent, e.nextElementSibling && {cells}]")
            if text == heading
        )

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()


@pytest.fixture(scope="module")
def browser():
    require("chromium", "chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [*FLAGS.split(), "disable-sync", "window-size=1300,1000", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
    with webdriver.Chrome(service=service, options=options) as driver:
        yield driver


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path / "page.html")
    assert browser.get_log("browser") == []  # a script's error, or an attempt to load anything


def test_flame_graph_zooms_and_searches_by_keyboard(page, tmp_path):
    page.open("report", sample(tmp_path / "p"))
    assert page.each(".card")[0] == "instructionsexact1,000"
    whole = [("all", 1000), ("main", 1000), ("memcpy", 96), ("memcpy", 500), ("sum", 902)]
    assert page.frames() == whole
    page.find(".graph").send_keys(Keys.DOWN, Keys.DOWN, Keys.ENTER)
    assert "902 (90.20%) instructions  ·  402 (40.20%) its own  ·  1 call" in page.each(".details")[0]
    assert page.frames() == [("all", 1000), ("main", 1000), ("memcpy", round(500_000 / 902)), ("sum", 1000)]
    page.press(Keys.ESCAPE, "/", "M")  # main, sum and memcpy, which main includes
    assert (page.frames(), page.each("output")) == (whole, ["Matches: 100.00%"])
    page.press("em")
    assert (page.each(".match"), page.each("output")) == (["memcpy"] * 2, ["Matches: 59.60%"])
    page.press(Keys.TAB, Keys.DOWN)
    assert ("sum", round(601_000 / 698)) in page.frames()  # by loads


def test_tables_sort_and_lead_to_code(page, tmp_path):
    (tmp_path / "sum.c").write_text("".join(f"line <{number}>\n" for number in range(1, 13)))
    page.open("report", sample(tmp_path / "p"), "--source-dir", tmp_path)
    page.find(".tabs button", "Regions").send_keys(Keys.RIGHT)
    assert [row[-1] for row in page.rows()] == ["memcpy", "sum", "main"]
    page.find(f"{SHOWN} th button", "inclusive").send_keys(Keys.ENTER)
    assert [row[2] for row in page.rows()] == ["1,000", "902", "596"]
    page.find(f"{SHOWN} a", "sum").send_keys(Keys.ENTER)
    code = [(row[0], row[-1]) for row in page.rows(CODE)]
    assert {("200", "line <5>"), ("100", "paddd xmm0, xmm1")} <= set(code)
    backgrounds = []
    for theme in "Light", "Dark":
        page.find(".theme").send_keys(Keys.HOME, *[Keys.DOWN] * (1 + (theme == "Dark")))
        backgrounds += page.each("body", "Number(getComputedStyle(e).backgroundColor.match(/\\d+/)[0])")
    assert backgrounds[0] > 200 > 50 > backgrounds[1]


def test_names_stay_text(page, tmp_path):
    names = ["</script><img src=x>", "<!--<script>", "\"'&amp;\\", "\x1b[31mred", "__proto__"]
    functions = [Function(name, image=name, code=[(1, "c3", name, 1, (1,))]) for name in names]
    profile = write(tmp_path / "p", functions, command=names, warnings=names, opcodes=[(names[0], 1, (1,))])
    shown = {name.replace("\x1b", "\\x1b") for name in names}
    for arguments in ["report", profile], ["diff", write(tmp_path / "q", [Function("f", (1,))]), profile]:
        page.open(*arguments)
        assert shown <= set(page.each(".frame")) and shown <= set(page.each("td.name"))
        assert page.each("img, script", "e.tagName") == ["SCRIPT"]


def test_comparison_is_red_and_blue(page, tmp_path):
    old = write(tmp_path / "old", [Function("up.isra.0", (100,)), Function("down", (300,)), Function("same", (600,))])
    new = write(tmp_path / "new", [Function("up", (250,)), Function("down", (250,)), Function("same", (600,))])
    page.open("diff", "--fail-above", "1%", old, new, status=1)
    assert "The gate failed" in page.each("header")[0]
    hues = dict(page.each(".frame", "[e.frame.name, getComputedStyle(e).backgroundColor.match(/\\d+/g).map(Number)]"))
    assert hues["up"][0] > hues["up"][2] + 20 and hues["down"][2] > hues["down"][0] + 20
    assert [(row[0], row[-1]) for row in page.rows()] == [("+150", "up"), ("-50", "down")]
    page.find(".flame select").send_keys(Keys.END)
    assert page.frames() == [("all", 1000), ("app", 1000), ("down", 250), ("up", 750)]


def test_large_profile_is_cut_down_but_stays_exact(page, tmp_path):
    count, first = 20_000, 2**60 + 1
    functions = [Function(f"f{i}", (first if i == 0 else 1,)) for i in range(count)]
    contexts = [(i - 1 if i else None, i, 1, f.cost) for i, f in enumerate(functions)]
    page.open("report", write(tmp_path / "p", functions, contexts=contexts))
    assert page.path.stat().st_size < 5_000_000
    assert f"{first + count - 1:,} (100.00%)" in page.each(".details")[0]
    assert "8,001 narrow frames left out" in page.each(".legend")[0]
    page.find(f"{SHOWN} .filter").send_keys("f0")
    assert [row[0] for row in page.rows()] == [f"{first:,}"]


def test_sorts_and_filters_see_every_row(page, tmp_path):
    def profile(name, scale):
        busy = [Function(f"f{i}", (scale * (5000 - i), scale * 2)) for i in range(3000)]
        functions = [*busy, Function("'last<&>", (scale, scale * 900), image="libz")]
        contexts = [(0 if i else None, i, 1, function.cost) for i, function in enumerate(functions)]
        return write(tmp_path / name, functions, contexts=contexts)

    page.open("report", profile("old", 1))
    page.find(f"{SHOWN} th button", "loads").click()
    first = page.rows()[0]
    assert (first[:4], first[-2:]) == (["1", "0.00%", "1", "900"], ["libz", "'last<&>"])
    page.find(f"{SHOWN} .filter").send_keys("f2999")
    assert [[*row[:4], *row[-2:]] for row in page.rows()] == [["2,001", "0.02%", "2,001", "2", "app", "f2999"]]
    page.find(".tabs button", "Calls").click()
    page.find(f"{SHOWN} .filter").send_keys("f2998")
    assert [row[-2:] for row in page.rows()] == [["f0", "f2998"]]
    assert page.each("table.partial") and not page.each("table.partial th button")  # the summary's
    page.open("diff", tmp_path / "old", profile("new", 2))
    page.find(f"{SHOWN} .filter").send_keys("LAST")
    assert [row[-1] for row in page.rows()] == ["'last<&>"]
    assert page.each(f"{SHOWN} td.rise")[0] == "+1"


@pytest.mark.parametrize(("command", "source"), [("count", "exact"), ("stat", "kernel")])
def test_measuring_commands(page, command, source):
    page.open(command, "--", "/bin/false", status=1)
    assert "Exited with status 1." in page.each("header")[0]
    assert source in page.each(".card .origin")
    assert bool(page.each(".function")) == (command == "count")


def test_merged_contexts_are_not_called_exact(page, tmp_path):
    exact, merged = sample(tmp_path / "exact"), sample(tmp_path / "merged")
    edit(merged, "INSERT INTO facts VALUES ('contexts', 'merged')")
    old = write(tmp_path / "old", [Function("f", (1,))], contexts=[(None, 0, 1, (1,))])
    for profile, origin in (exact, "exact"), (merged, "approximate"):
        for arguments in ["report", profile], ["diff", old, profile]:
            page.open(*arguments)
            assert page.each(".flame .origin") == [origin]
            assert set(page.each("[aria-label=Calls] th .origin")) == {origin}
            assert page.each("[aria-label=Functions] th .origin")[0] == page.each(".card .origin")[0] == "exact"


def test_several_comparisons_are_listed_first(page):
    page.open("compare", "--fail-above", "1%", loop(100), loop(202), loop(49), status=1)
    outcomes = [line.rpartition(": ")[2] for line in page.each("nav p")]
    assert outcomes == ["+100.00% instructions (+204) The gate failed.", "-50.00% instructions (-102)"]
    assert page.each("nav a", "document.querySelector(e.hash).querySelector('h1').textContent")[1] == outcomes[1]


def test_the_url_holds_the_view(page, tmp_path):
    def shown():
        controls = page.each(".flame :is(select, input)", "e.value"), page.each(".tabs [aria-selected=true]")
        return controls, page.frames(), page.each(".match"), page.rows(), page.each(".code h2")[: "Code" in controls[1]]

    page.open("report", sample(tmp_path / "p"))
    steps = [
        lambda: page.find(".flame select").send_keys(Keys.DOWN),
        lambda: page.find(".frame", "sum").click(),
        lambda: page.find(".flame input").send_keys("mem"),
        lambda: page.find(".tabs button", "Functions").click(),
        lambda: page.find(f"{SHOWN} th button", "function").click(),
        lambda: page.find(f"{SHOWN} a", "main").click(),
    ]
    views = [shown()]
    for step in steps:
        step()
        views.append(shown())
        assert views[-1] != views[-2]
    assert page.view() == {
        "event": "loads",
        "zoom": "2",
        "search": "mem",
        "tab": "Code",
        "function": "main",
        "image": "app",
    }
    page.driver.refresh()
    assert shown() == views[-1]
    for move, expected in [
        *((page.driver.back, v) for v in views[-2::-1]),
        *((page.driver.forward, v) for v in views[1:]),
    ]:
        move()
        wait_until(lambda expected=expected: shown() == expected, 5)


def test_functions_lines_and_calls_are_links(page, tmp_path):
    page.open("report", sample(tmp_path / "p"))
    page.find(".tabs button", "Calls").click()
    assert all(page.each(f"{SHOWN} td.name", "!!e.querySelector('a[href]')"))
    page.find(f"{SHOWN} a", "memcpy").click()
    assert page.under("Callers") == [["500", "sum"], ["96", "main"]]
    page.find(".relations a", "main").click()
    assert page.under("Callees") == [["902", "sum"], ["96", "memcpy"]]
    page.find(f"{CODE} a", "sum").click()  # in `call 0x1100 <sum>`
    assert page.view()["function"] == "sum"
    page.find(".tabs button", "Lines").click()
    page.find(f"{SHOWN} a", "/src/vector.h:9").click()
    assert page.view() == {"tab": "Code", "function": "sum", "image": "app", "line": "/src/vector.h:9"}
    assert [(row[0], row[-1]) for row in page.each(".asked", "[...e.cells].map(c => c.textContent)")] == [
        ("100", ""),
        ("100", "paddd xmm0, xmm1"),
    ]


def test_own_code_is_shown_however_little_it_costs(page, tmp_path):
    def function(name, file, amount):
        return Function(name, code=[(0x1000, "c3", file, 1, (amount,))])

    def profile(name, scale):
        others = [function(f"std{i}", "/usr/include/vector", scale * 1000 + i) for i in range(100)]
        return write(tmp_path / name, [*others, function("mine", "/home/me/mine.c", scale)])

    for arguments in ["report", profile("new", 2)], ["diff", profile("old", 1), tmp_path / "new"]:
        page.open(*arguments)
        page.visit("tab=Code")
        wait_until(lambda: page.each(".code h2")[0] == "mine")
        assert [text.split()[-1] for text in page.each(".choices > *")[:3]] == ["code", "mine", "code"]
    page.visit("tab=Code&function=std77")  # which has no code on the page
    wait_until(lambda: page.each(".code h2")[0] == "std77")
    assert page.under("Lines") == [["+1,000", "/usr/include/vector:1"]]


def test_a_diff_s_code_opens_at_the_change(page, tmp_path):
    def profile(name, shift, amounts):
        code = [(0x1000 + line, "90", "/src/f.c", line + shift, (amounts.get(line, 5),)) for line in range(1, 200)]
        return write(tmp_path / name, [Function("f", code=code)])

    (tmp_path / "f.c").write_text("".join(f"text {number}\n" for number in range(1, 300)))
    page.open("diff", profile("old", 0, {}), profile("new", 2, {150: 905}), "--source-dir", tmp_path)
    page.find(".tabs button", "Code").click()
    assert page.each(f"{CODE} th")[:6] == ["change", "old", "new", "old line", "line", "/src/f.c"]
    assert page.rows(CODE)[148:150] == [
        ["", "5", "5", "149", "151", "text 151"],
        ["+900", "5", "905", "150", "152", "text 152"],
    ]
    within = """[e, e.closest('.scroll')].map(part => part.getBoundingClientRect())
        .reduce((row, box) => row.top > box.top && row.bottom < box.bottom)"""
    assert page.each(f"{CODE} td.rise", within) == [True]


def test_a_diff_shows_own_code_that_changed_only_in_what_it_calls(page, tmp_path):
    text = """#include <string.h>
    char room[200000];
    int main(void) {
        memset(room, 1, SIZE);
        return strlen(room) == 0;
    }"""
    old, new = (build_text("fills.c", text, "-g", "-fno-builtin", f"-DSIZE={size}") for size in (100, 100000))
    page.open("compare", "--calls", old, new)
    page.find(".tabs button", "Code").click()
    assert page.each(".subject > h2") == ["main"]
    assert page.each(f"{CODE} th")[:2] == ["change with calls", "change"]
    row = next(row for row in page.rows(CODE) if "strlen(room)" in row[-1])
    assert (int(row[0].replace(",", "")) > 1000, row[1]) == (True, "")


def test_search_takes_globs_and_ignores_arguments(page, tmp_path):
    names = [
        "int ns::parse<Text>(Text const&)",
        "Text::size() const",
        "ns::print(char*)",
        *(f"f{i}" for i in range(30)),
    ]
    page.open("report", write(tmp_path / "p", [Function(name, (100 - i,)) for i, name in enumerate(names)]))
    queries = {
        "text": [1],
        "ns::p*": [0, 2],
        "*::siz?": [1],
        "(text": [0],
        "(char*)": [2],
        "f2[0-1]": [23, 24],
        "*a*a*z": [],
    }
    for query, found in queries.items():
        page.visit(f"search={query}&filter={query}")
        wait_until(lambda query=query: page.each(".filter", "e.value") == [query])
        expected = [names[index] for index in found]
        assert [row[-1] for row in page.rows()] == page.each(".match", "e.frame.name")[::-1] == expected


def test_each_column_explains_itself_and_has_its_own_title(page, tmp_path):
    opcodes = [("ADD", 10, (50, 5))]
    rich = sample(tmp_path / "rich", opcodes=opcodes, sources=dict.fromkeys(EVENTS[:2], "sampled"))
    edit(rich, "UPDATE run SET collector = 'opcodes'; INSERT INTO groups VALUES ('GC', 1, 1, 1, 1)")
    other = write(
        tmp_path / "other", [Function("sum", code=[(1, "c3", "/src/sum.c", 2, (7,))])], contexts=[(None, 0, 1, (7,))]
    )
    for arguments in ["report", rich], ["diff", other, sample(tmp_path / "p")], ["count", "--cache", "--", "/bin/true"]:
        page.open(*arguments)
        for tab in page.each(".tabs button", "e"):
            page.driver.execute_script("arguments[0].click()", tab)
            assert page.each(".meanings dt")
        for columns in page.each("thead tr", "[...e.cells].map(c => [c.firstChild?.textContent, c.title])"):
            assert len({title for title, _ in columns}) == len(columns)
            assert not [title for title, meaning in columns if title and meaning in ("", f"The row's {title}.")]


@pytest.mark.parametrize("width", [390, 640, 1280])
def test_figures_stay_in_view_beside_long_names(width, page, tmp_path):
    def profile(name, scale):
        file, cost = "/home/me/" + "a-long-folder/" * 12 + "main.c", (scale * 10**12,) * 4
        functions = [Function(f"{'name' * 30}{i}", code=[(0x1000, "c3", file, 7, cost)]) for i in range(2)]
        return write(tmp_path / name, functions, contexts=[(None, 0, 1, cost), (0, 1, 1, cost)])

    hidden = """(e.scrollIntoView({block: 'center'}), window.box = e.getBoundingClientRect(), box.right > innerWidth
        || box.left < 0 || e.scrollWidth > e.clientWidth || e.closest('.scroll').scrollLeft > 0
        || !e.contains(document.elementFromPoint(box.right - 8, box.top + box.height / 2)))"""
    size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    try:
        for arguments in ["report", profile("new", 9)], ["diff", profile("old", 1), tmp_path / "new"]:
            page.open(*arguments)
            for tab in page.each(".tabs button", "e"):
                page.driver.execute_script("arguments[0].click()", tab)
                cells = page.each(f"{SHOWN} td:not(:empty)", f"e.checkVisibility() && [e.textContent, {hidden}]")
                assert any(cells) and not [cell for cell in cells if cell and cell[1]]
                assert page.each("html", "e.scrollWidth <= e.clientWidth") == [True]
    finally:
        page.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_page_replaces_no_input(tmp_path):
    profile = sample(tmp_path / "p")
    assert "both an input and an output" in refusal("report", profile, "--html", profile)
    assert "two outputs" in refusal("report", profile, "--html", tmp_path / "x", "--json", tmp_path / "x")
