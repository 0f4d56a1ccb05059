"""Real programs give the same output and exit status as they do bare, and are counted completely.

The full-size workloads are compared with their bare runs by `make bench`.
"""

import pytest

from engine.cases import check_sums
from support import ROOT, TALLY, build_text, count, require, run
from support.terminal import interactive_shell

WORKLOADS = ROOT / "bench" / "workloads"

JAVA = """
import java.util.stream.*;
public class Main {
    static int length(int[] values) { try { return values.length; } catch (NullPointerException e) { return -1; } }
    public static void main(String[] arguments) {
        long sum = 0;
        for (int i = 0; i < 3000000; i++) sum += length(i % 100000 == 0 ? null : new int[i % 9]);
        System.gc();
        System.out.println(sum + " " + LongStream.range(0, 3000000).parallel().map(x -> x * x % 7).sum());
    }
}
"""
GO = """
package main
import ("fmt"; "os/exec"; "runtime"; "sync")
func crash(p *int) (text string) { defer func() { text = fmt.Sprint(recover()) }(); return fmt.Sprint(*p) }
func main() {
    go func() { for {} }() // only a signal can preempt this
    var group sync.WaitGroup
    outputs := make([][]byte, 8)
    for i := range outputs {
        group.Add(1)
        go func(i int) { outputs[i], _ = exec.Command("echo", fmt.Sprint(i)).Output(); runtime.GC(); group.Done() }(i)
    }
    group.Wait()
    fmt.Printf("%s %v %s\\n", outputs, exec.Command("/no/such").Run(), crash(nil))
}
"""
LUAJIT = """
local total = 0
for i = 1, 200 do
    total = total + loadstring("local s = 0 for j = 1, 3000 do s = s + j % " .. i .. " end return s")()
    if i % 50 == 0 then jit.flush() end
end
print(total, jit.status(), pcall(error, "thrown"))
"""
EXCEPTIONS = """
#include <iostream>
#include <stdexcept>
#include <thread>
int unwound;
struct Guard { ~Guard() { unwound++; } };
void descend(int depth) { Guard guard; if (depth == 0) throw std::runtime_error("bottom"); descend(depth - 1); }
int main() {
    std::thread([] { for (int i = 0; i < 2000; i++) try { descend(i % 9); } catch (std::exception &) {} }).join();
    std::cout << unwound << std::endl;
    descend(0);
}
"""
MAKEFILE = "all: a.o b.o c.o; gcc -o program $^ && ./program\n%.o: %.c; gcc -O2 -c $<\n"
C_FILES = {
    "a.c": 'int b(void), c(void), printf(const char *, ...); int main(void) { printf("%d\\n", b() + c()); }',
    "b.c": "int b(void) { return 40; }",
    "c.c": "int c(void) { return 2; }",
}

# For each program: the files to write, a command that prepares it, and the command to count.
PROGRAMS = {
    "lli": ({}, f"clang -O2 -c -emit-llvm {WORKLOADS}/sieve.c", "lli -jit-kind=mcjit sieve.bc 10000"),
    "ecl": ({}, "true", f"ecl --norc --shell {WORKLOADS}/big.lisp"),
    "erlang": ({}, f"erlc {WORKLOADS}/mix.erl", "erl -noshell -s mix main -s erlang halt"),
    "node": ({}, "true", f"node {WORKLOADS}/objects.js"),
    "java": ({"Main.java": JAVA}, "javac Main.java", "java Main"),
    "go": ({"main.go": GO}, "go build main.go", "./main"),
    "luajit": ({"traces.lua": LUAJIT}, "true", "luajit traces.lua"),
    "make": ({"Makefile": MAKEFILE, **C_FILES}, "gcc --version", "make -sBj2"),
}


def check_like_bare(*command, **options):
    bare = run(*command, **options)
    counted = count(*command, timeout=120, **options)
    assert bare.stdout
    assert counted.outcome == bare.outcome
    check_sums(counted.report)
    return counted


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name, tmp_path):
    files, preparation, command = PROGRAMS[name]
    require(*(line.split()[0] for line in (preparation, command) if not line.startswith("./")))
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    run(*preparation.split(), cwd=tmp_path, check=True, timeout=120)
    counted = check_like_bare(*command.split(), cwd=tmp_path, env={"JITDUMPDIR": tmp_path, "MAKEFLAGS": ""})
    assert counted.status == 0
    assert counted.report["complete"], counted.report["warnings"]


def test_cxx_exceptions(mode):
    assert check_like_bare(build_text("exceptions.cc", EXCEPTIONS, "-O1", "-pthread"), env=mode).status == 134


@pytest.mark.parametrize(("index", "finding"), [(7, ""), (8, "heap-buffer-overflow")])
def test_an_address_sanitizer_build(index, finding):
    text = """
        #include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
            dprintf(1, "started\\n");
            char *block = malloc(8);
            block[atoi(argv[1])] = 1;
            free(block);
        }
    """
    counted = check_like_bare(build_text("sanitized.c", text, "-fsanitize=address"), index)
    assert counted.status == bool(finding)
    assert finding in counted.stderr


def test_a_bash_pipeline(mode):
    script = (
        "seq 50000 | sort -r | gzip | zcat | awk '{ s += $1 } END { print s }'; yes | head -1; echo ${PIPESTATUS[@]}"
    )
    assert check_like_bare("bash", "-c", script, env=mode).stdout.endswith("y\n141 0\n")


@pytest.mark.parametrize("prefix", [(), (TALLY, "count", "-q", "--")], ids=["bare", "counted"])
def test_an_interactive_shell_with_job_control(prefix):
    with interactive_shell(*prefix) as shell:
        shell.say("sed s/ping/pong/\nping\n")
        shell.wait_for("pong\r")
        shell.say("\x1a")
        shell.wait_for(r"(?s)Stopped.*shell> ")
        shell.say("sleep 100 &\nkill %2; wait %2; echo status $?\n")
        shell.wait_for("status 143")
        shell.say("fg %1\nping\n")
        shell.wait_for("pong\r")
        shell.say("\x03")
        shell.wait_for("shell> ")
        shell.say("echo status $?\n")
        shell.wait_for("status 130")
