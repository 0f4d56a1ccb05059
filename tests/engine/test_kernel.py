"""Programs that use the kernel's rarer parts, confine themselves or watch each other behave as they do bare."""

import pytest

from engine.cases import cases_of, check_case, program_of
from engine.conftest import MODES
from support import ROOT, build_text, count, run

TOPICS = ("legacy", "mappings", "deaths", "filters", "tracers")


@pytest.mark.parametrize(("topic", "name"), [case for topic in TOPICS for case in cases_of(topic)])
@pytest.mark.parametrize("options", [[], ["--calls"]], ids=["plain", "logged"])
def test_case(topic, name, options, tmp_path):
    counted = check_case(
        program_of(topic), name, options=options, env=MODES["traces" if options else "default"], cwd=tmp_path
    )
    assert counted.report["complete"] or name.startswith("killing"), counted.report["warnings"]


@pytest.mark.parametrize("name", ["rdtsc_can_be_forbidden", "the_vsyscall_page"])
def test_in_a_repeatable_run(name):
    check_case(program_of("legacy"), name, options=["--repeatable"])


@pytest.mark.parametrize(("topic", "name"), cases_of("filters") + cases_of("tracers"))
def test_filters_and_tracers_in_a_repeatable_run(topic, name, tmp_path):
    check_case(program_of(topic), name, options=["--repeatable"], cwd=tmp_path)


@pytest.mark.parametrize(("topic", "name"), cases_of("sandboxes"))
@pytest.mark.parametrize("options", [[], ["--calls"], ["--repeatable"]], ids=["plain", "logged", "repeatable"])
def test_in_a_sandbox(topic, name, options, tmp_path):
    report = check_case(program_of(topic, "-static"), name, options=options, cwd=tmp_path).report
    assert report["complete"], report["warnings"]
    assert all(row["name"] for row in report["images"])


@pytest.mark.stress
def test_sigkill_for_a_child_in_the_same_memory_leaves_the_map_whole():
    """Each child spends most of its time changing the engine's map of memory, and is killed wherever it is."""
    text = r"""
        #define _GNU_SOURCE
        #include <sched.h>
        #include <signal.h>
        #include <stdio.h>
        #include <sys/mman.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static volatile long rounds;
        static int change_the_map(void *unused) {
            for (;; rounds++) {
                munmap(mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
            }
        }
        int main(void) {
            static char stack[1 << 16];
            for (int i = 0; i < 40; i++) {
                rounds = 0;
                int child = clone(change_the_map, stack + sizeof stack, CLONE_VM | SIGCHLD, 0);
                while (rounds < 1000) {
                    usleep(500);
                }
                kill(child, SIGKILL);
                waitpid(child, 0, 0);
            }
            printf("%.1f\n", 2.5);
        }
    """
    assert count(build_text("sharers.c", text)).outcome == (0, "2.5\n")


def test_a_child_that_is_not_followed_keeps_its_filters(tmp_path):
    name = "filters_outlast_an_exec"
    assert count(program_of("filters"), name, options=["--no-children"], cwd=tmp_path).status == 0


def test_a_processor_with_every_feature_shows_only_those_that_can_be_decoded():
    """The bits are those of gcc's cpuid.h and of Intel's list of extensions."""
    text = r"""
        #include "engine/arch/x86_64/features.h"
        #include <stdio.h>
        int main(void) {
            uint32_t leaves[][2] = {{7, 0}, {7, 1}, {0x24, 0}};
            for (int i = 0; i < 3; i++) {
                struct cpuid seen = features_decodable(leaves[i][0], leaves[i][1], (struct cpuid){-1, -1, -1, -1});
                printf("%u %u %u %u\n", seen.a, seen.b, seen.c, seen.d);
            }
        }
    """
    lines = run(build_text("features.c", text, f"-I{ROOT / 'src'}")).stdout.splitlines()
    old, (eax, _, _, edx), avx10 = [list(map(int, line.split())) for line in lines]
    assert (old, avx10) == ([2**32 - 1] * 4, [0] * 4)
    sha512, sm3, sm4, rao_int, avx_vnni, cmpccxadd, amx_fp16, avx_ifma, movrs = 0, 1, 2, 3, 4, 7, 21, 23, 31
    assert not any(eax >> bit & 1 for bit in (sha512, sm3, sm4, rao_int, cmpccxadd, amx_fp16, avx_ifma, movrs))
    assert eax >> avx_vnni & 1
    assert edx == 0  # AVX-VNNI-INT8, AVX10, APX and others
