"""`--html`, in headless Chromium. The figures are those of handmade profiles."""

import os
import shutil

import pytest

from profiles.handmade import Function, edit, refusal, sample, write
from profiles.test_compare import loop
from support import require, tally

webdriver = pytest.importorskip("selenium.webdriver", reason="python3-selenium is not installed")
Keys = webdriver.Keys
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
SHOWN = ".panel:not([hidden])"


class Page:
    def __init__(self, driver, path):
        self.driver, self.path = driver, path

    def open(self, command, *arguments, status=0):
        assert tally(command, "-q", "--html", self.path, *arguments).status == status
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
    page.find(f"{SHOWN} .link", "sum").send_keys(Keys.ENTER)
    code = [(row[0], row[-1]) for row in page.rows(f"{SHOWN} .function:not([hidden])")]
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


def test_names_stay_in_view_on_a_narrow_screen(page, tmp_path):
    page.driver.set_window_size(500, 900)
    try:
        page.open("report", sample(tmp_path / "p"))
        page.find(".tabs button", "Functions").click()
        assert all(page.each(f"{SHOWN} td:last-child, .card", "e.getBoundingClientRect().right <= innerWidth"))
    finally:
        page.driver.set_window_size(1300, 1000)


def test_page_replaces_no_input(tmp_path):
    profile = sample(tmp_path / "p")
    assert "both an input and an output" in refusal("report", profile, "--html", profile)
    assert "two outputs" in refusal("report", profile, "--html", tmp_path / "x", "--json", tmp_path / "x")
