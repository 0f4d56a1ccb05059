"""A program that keeps generating code has its counters folded and used anew, and loses no count by that."""

import pytest

from support import BUILD, ROOT, build_text, count, require, tally

CHECKED = {"TALLY_ENGINE": BUILD / "checked/tally-engine"}

# Each piece is `mov eax, N` and `ret`, and runs three times. A second thread waits in the kernel all along, and a
# signal makes it start its call again.
GENERATOR = """
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <tally/region.h>
#include <unistd.h>
static int ends[2];
static void ignore(int number) {}
static void *waiter(void *unused) { return (void *)read(ends[0], &(char){0}, 1); }
int main(int argc, char **argv) {
    unsigned char *code = mmap(NULL, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_t thread;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
    if (pipe(ends) || pthread_create(&thread, NULL, waiter, NULL)) return 1;
    long sum = 0;
    for (int piece = 0; piece < atoi(argv[1]); piece++) {
        char name[16];
        sprintf(name, "region%d", piece % 40);
        code[0] = 0xb8, memcpy(code + 1, &piece, 4), code[5] = 0xc3;
        tally_begin(name);
        for (int turn = 0; turn < 3; turn++) sum += ((int (*)(void))code)();
        tally_end();
        if (piece % 1000 == 999) {
            pthread_kill(thread, SIGUSR1);
            if (fork() == 0) _exit(((int (*)(void))code)());
            wait(NULL);
        }
    }
    if (write(ends[1], "", 1) != 1 || pthread_join(thread, NULL)) return 1;
    printf("%ld\\n", sum);
}
"""


def generator():
    return build_text("generator.c", GENERATOR, "-O1", "-pthread", f"-I{ROOT}/include")


def generated_instructions(counted):
    return sum(row["instructions"] for row in counted.report["functions"] if row["image"].startswith("[anon"))


def own_regions(counted):
    return [row for row in counted.report["regions"] if "other threads" not in row["name"]]


@pytest.mark.parametrize("saves", [False, True], ids=["report", "profile"])
def test_renewals_change_no_count(tmp_path, saves):
    pieces, options = 4000, ["-o", tmp_path / "profile"] if saves else []
    plain = count(generator(), pieces, env=CHECKED)
    renewed = count(generator(), pieces, options=options, env=CHECKED | {"TALLY_RENEWAL_BLOCKS": 150})
    assert renewed.stdout == f"{3 * sum(range(pieces))}\n"
    assert generated_instructions(renewed) == 2 * (3 * pieces + pieces // 1000)
    assert own_regions(renewed) == own_regions(plain)
    assert sum(row["instructions"] for row in renewed.report["threads"]) == renewed.totals["instructions"]


@pytest.mark.parametrize("schedule", ["serial", "parallel"])
def test_renewals_do_not_move_the_simulated_clock(schedule):
    require("node")
    script = "for (let i = 0; i < 300; i++) new RegExp('a' + i).test('b'.repeat(2000)); console.log(performance.now())"
    options = ["--repeatable", "--schedule", schedule]
    plain, renewed = (
        count("node", "--single-threaded", "-e", script, options=options, env=env)
        for env in ({}, {"TALLY_RENEWAL_BLOCKS": 2000})
    )
    assert float(renewed.stdout) == pytest.approx(float(plain.stdout), rel=0 if schedule == "serial" else 0.05)


def limited(pieces, *options):
    """An address space of 128 MiB leaves room for 131,072 counters."""
    script = f'ulimit -S -v 131072; exec "$0" {pieces}'
    return tally("count", *options, "--", "sh", "-c", script, generator(), check=False)


def test_more_blocks_than_there_are_counters():
    assert limited(150_000).stdout == f"{3 * sum(range(150_000))}\n"


def test_a_limit_of_the_engine_keeps_the_counts_so_far():
    result = limited(150_000, "--only-in", "main")
    assert result.status == 125
    assert "tally had to stop the program" in result.stderr
    assert "instructions" in result.stderr
