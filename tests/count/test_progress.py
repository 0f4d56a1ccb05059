"""The progress line, on a real terminal."""

import re

import pytest

from support import TALLY, build_text, tally
from support.terminal import shown_on_terminal

BUSY = r"""
#include <stdio.h>
#include <time.h>
int main(int count, char **words) {
    struct timespec begin, now;
    clock_gettime(CLOCK_MONOTONIC, &begin);
    do {
        for (volatile int i = 0; i < 2000000; i++) {}
        if (count > 1) puts("chatter");
        clock_gettime(CLOCK_MONOTONIC, &now);
    } while (now.tv_sec - begin.tv_sec + (now.tv_nsec - begin.tv_nsec) / 1e9 < 1.8);
}
"""
LINE = re.compile(r"tally: ([\d.]+) ([kMG]) instructions, [\d.]+ [kMG]/s")


def on_terminal(*arguments, term="xterm"):
    return shown_on_terminal(TALLY, "count", *arguments, env={"TERM": term, "NO_COLOR": 1})


def test_it_rises_to_the_total_and_is_erased():
    shown = on_terminal("sh", "-c", f"{build_text('busy.c', BUSY)}; true")
    figures = [float(amount) * 1000 ** "_kMG".index(prefix) for amount, prefix in LINE.findall(shown)]
    progress, report = shown.rsplit("\x1b[K", 1)
    total = max(int(figure.replace(",", "")) for figure in re.findall(r"\d+(?:,\d{3})+", report))
    assert len(figures) >= 2
    assert figures == sorted(figures)
    assert total / 4 < figures[-1] < total * 1.01
    assert "\n" not in progress
    assert not LINE.search(report)


@pytest.mark.parametrize(
    ("options", "arguments", "term"),
    [(["-q"], [], "xterm"), ([], [], "dumb"), ([], ["chatty"], "xterm")],
    ids=["quiet", "dumb terminal", "the program is writing"],
)
def test_it_stays_away(options, arguments, term):
    assert "\x1b" not in on_terminal(*options, build_text("busy.c", BUSY), *arguments, term=term)


def test_it_is_not_written_to_a_pipe():
    assert not LINE.search(tally("count", build_text("busy.c", BUSY)).stderr)
