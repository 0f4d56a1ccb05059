"""The README and docs/ point at things that exist, and the examples run."""

import re

import pytest

from support import BUILD, ROOT, build, count, tally

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPTION = r"(?<![\w-])--?[a-zA-Z][\w-]*"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"| [{page.stem}](docs/{page.name}) |" not in PAGES[0].read_text()] == []


@each_page
def test_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@each_page
def test_named_files_exist(page):
    for path in re.findall(r"`((?:bench|examples|packaging|scripts|src|tests)/[\w./-]*)`", page.read_text()):
        assert (ROOT / path).exists()


@each_page
def test_commands_have_the_options_shown(page):
    for command, rest in re.findall(r"(?:^ *|`|\$ )tally ([a-z]+) ([^`#|>\n]*)", page.read_text(), re.MULTILINE):
        own_words = f" {rest}".split(" -- ")[0]
        if used := set(re.findall(OPTION, own_words)):
            assert used <= set(re.findall(OPTION, tally(command, "--help", check=True).stdout))


@pytest.mark.parametrize(("name", "shown"), [("bench", "exact"), ("counters", "exact"), ("probes", "migrated")])
def test_c_examples_run(name, shown):
    result = count(build(ROOT / f"examples/{name}.c", "-O2", BUILD / "libtally.a"))
    assert result.status == 0
    assert shown in result.stdout + result.stderr
