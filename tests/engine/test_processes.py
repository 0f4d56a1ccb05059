"""Kinds of programs and of children, and the report's rows for threads and processes."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from engine.cases import check_case, check_expectations, program_of, rows_of
from support import FREESTANDING, build_text, count, run, step_count

LINKINGS = ["-static", "-static-pie", "-no-pie", "-fno-plt -Wl,-z,now", "-Wl,-z,max-page-size=0x200000", "-zexecstack"]
SPIN = 6  # instructions in one round of `spin`


@pytest.mark.parametrize("flags", LINKINGS)
@pytest.mark.parametrize("name", ["describe", "exec_of_proc_self_exe", "threads_find_their_stacks"])
def test_each_way_of_linking(flags, name):
    assert check_case(program_of("processes", *flags.split()), name).report["complete"]


def test_a_dynamic_program_is_counted_from_the_loaders_first_instruction():
    """The loader's work depends a little on where its strings lie, so the last digits may differ."""
    assert count("/bin/true").totals["instructions"] == pytest.approx(step_count("/bin/true"), rel=0.01)


def test_the_environment_and_argv0_are_exact():
    program = program_of("processes")
    environment = {"PATH": f"{program.parent}:{os.environ['PATH']}", "ODD": "a\nb=\udcff"}
    counted = check_case(program.name, "describe", "with the environment", env=environment)
    assert counted.stdout.startswith("argument processes\n")


def test_a_trampoline_on_an_executable_stack(mode):
    text = """
        __attribute__((noinline)) int apply(int (*function)(int)) { return function(1); }
        int with(int captured) { int add(int x) { return x + captured; } return apply(add); }
        int main(void) { int sum = 0; for (int i = 0; i < 5000; i++) sum += with(i) - i; return sum != 5000; }
    """
    assert count(build_text("nested.c", text, "-zexecstack"), env=mode).status == 0


def test_ld_preload_reaches_only_the_program():
    text = """
        #include <unistd.h>
        __attribute__((constructor)) void preloaded(void) { if (write(1, "preloaded\\n", 10) < 0) _exit(1); }
    """
    library = build_text("preload.c", text, "-shared", "-fpic")
    counted = count("env", f"LD_PRELOAD={library}", "/bin/true")
    assert counted.outcome == (0, "preloaded\n")
    assert counted.function("preloaded")["returns"] == 1


def test_another_library_at_the_same_address_keeps_its_own_counts(mode):
    library = ".globl run; run: jmp {0}; .type {0}, @function\n{0}: dec %rdi; jnz {0}; mov ${1}, %eax; ret\n"
    library += '.size {0}, . - {0}; .section .note.GNU-stack, ""\n'
    libraries = [build_text(f"{name}.S", library.format(name, len(name)), "-shared") for name in ("one", "other")]
    text = """
        #include <dlfcn.h>
        #include <stdio.h>
        int main(int argc, char **argv) {
            int (*first)(long) = 0;
            for (int i = 1; i < argc; i++) {
                void *library = dlopen(argv[i], RTLD_NOW);
                int (*run)(long) = dlsym(library, "run");
                first = first ? first : run;
                printf("%d %d\\n", run(1000 * i), run == first);
                dlclose(library);
            }
        }
    """
    counted = count(build_text("reload.c", text), *libraries, *libraries, env=mode)
    assert counted.outcome == (0, "3 1\n5 1\n3 1\n5 1\n")
    assert counted.function("one")["instructions"] == 2 * (1000 + 3000) + 4
    assert counted.function("other")["instructions"] == 2 * (2000 + 4000) + 4


def plugin(name):
    """A library with one function, of 2N + 1 instructions."""
    text = f".globl {name}; .type {name}, @function\n{name}: dec %rdi; jnz {name}; ret\n"
    return build_text("plugin.S", text + f'.size {name}, . - {name}; .section .note.GNU-stack, ""\n', "-shared")


def test_a_nameless_library_is_not_the_data_that_its_inode_held():
    text = """
        #include <dlfcn.h>
        #include <fcntl.h>
        #include <sys/mman.h>
        #include <sys/sendfile.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            int file = dup2(syscall(SYS_memfd_create, "plugin", 0), 9);
            munmap(mmap(0, 1, PROT_READ, MAP_PRIVATE, file, 0), 1);
            sendfile(file, open(argv[1], O_RDONLY), 0, 1 << 20);
            ((void (*)(long))dlsym(dlopen("/proc/self/fd/9", RTLD_NOW), "run"))(1000);
        }
    """
    counted = count(build_text("refill.c", text), plugin("run"))
    assert counted.function("run")["instructions"] == 2 * 1000 + 1


def test_a_nameless_library_does_not_get_the_names_of_the_next_in_its_file():
    text = """
        #include <dlfcn.h>
        #include <fcntl.h>
        #include <sys/sendfile.h>
        #include <sys/stat.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            int file = dup2(syscall(SYS_memfd_create, "plugin", 0), 9);
            for (int i = 1; i < argc; i++) {
                lseek(file, 0, SEEK_SET);
                sendfile(file, open(argv[i], O_RDONLY), 0, 1 << 20);
                futimens(file, (struct timespec[]){{i}, {i}});
                void *library = dlopen("/proc/self/fd/9", RTLD_NOW);
                ((void (*)(long))dlsym(library, i == 1 ? "one" : "two"))(1000 * i);
                dlclose(library);
            }
        }
    """
    counted = count(build_text("overwrite.c", text), plugin("one"), plugin("two"))
    assert counted.function("two")["instructions"] == 2 * 2000 + 1
    assert counted.function("one")["instructions"] == 2 * 1000 + 1


def test_each_thread_has_its_own_row():
    report = count(program_of("threads"), "eight_threads_in_one_loop").report
    assert len(report["threads"]) == 9
    # Besides its spinning, each thread executes a few thousand instructions to start, report and end.
    assert all(0 < row["instructions"] - SPIN * 1_000_000 < 20_000 for row in report["threads"][:8])


def test_threads_that_reuse_state_keep_their_own_rows():
    rows = count(program_of("threads"), "ten_thousand_short_threads_in_flat_memory").report["threads"]
    assert len(rows) == 10_001
    assert all(SPIN * 50 < row["instructions"] < 10_000 for row in rows[1:])


def test_each_process_has_its_own_row():
    text = """
        .globl _start
    _start: mov $1000, %ecx
    1:  loop 1b
        mov $57, %eax; syscall; test %eax, %eax; jz 2f
        mov $61, %eax; mov $-1, %edi; syscall
    2:  mov $60, %eax; xor %edi, %edi; syscall
    """
    rows = count(build_text("fork.S", text, *FREESTANDING)).report["processes"]
    assert [row["instructions"] for row in rows] == [1 + 1000 + 4 + 3 + 3, 2 + 3]


@pytest.mark.parametrize(
    ("name", "own_rounds"),
    [("counts_before_a_fork_are_not_doubled", [5000, 5000]), ("posix_spawn_reports_exec_errors", [])],
)
def test_no_children_counts_the_first_process_alone(name, own_rounds):
    counted = count(program_of("processes"), name, options=["--no-children"], check=True)
    found = sum(row["instructions"] for row in rows_of(counted.report, "spin"))
    assert found == sum(SPIN * rounds + 1 for rounds in own_rounds)
    assert len(counted.report["processes"]) == 1


def test_no_children_still_follows_an_exec():
    check_case(program_of("processes"), "exec_of_proc_self_exe", options=["--no-children"])


def test_a_script_as_the_command(tmp_path):
    script = tmp_path / "script"
    script.write_text(f"#!{shutil.which('env')} sh\n{program_of('processes')} worker; echo $0 $1\n")
    script.chmod(0o755)
    assert check_case(script, "argument").report["complete"]


def test_a_daemon_outlives_its_parent():
    """Whether or not tally waits for it, the daemon finishes its work, and the report does not pretend."""
    counted = count("sh", "-c", f"setsid -f sh -c 'sleep 0.3; {program_of('processes')} worker; echo survived'")
    assert counted.outcome == (0, "survived\n")
    if counted.report["complete"]:
        check_expectations(counted)
    else:
        assert counted.report["warnings"]


def test_a_daemon_is_counted_while_it_runs():
    """It makes new code hot, starts threads and spins while tally reads its counts, and ends when tally does."""
    text = r"""
        #include <pthread.h>
        #include <signal.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        enum { SIZE = 1 << 22 };
        static const char loop[16] = "\xb9\0\4\0\0\xf6\xc1\1\x74\1\x90\xff\xc9\x75\xf6\xc3";
        static char *code;
        static void *run(void *first) {
            for (int i = 0; i < 64; i++) ((void (*)(void))first + i * sizeof loop)();
            return NULL;
        }
        int main(void) {
            int started[2], tally = getppid();
            code = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            for (int i = 0; i < SIZE; i += sizeof loop) memcpy(code + i, loop, sizeof loop);
            mprotect(code, SIZE, PROT_READ | PROT_EXEC);
            if (pipe(started) == 0 && fork() != 0) return close(started[1]) + read(started[0], &tally, 1);
            for (int i = 0; kill(tally, 0) == 0; i = (i + 64 * sizeof loop) % SIZE) {
                pthread_t thread;
                pthread_create(&thread, NULL, run, code + i);
                pthread_join(thread, NULL);
                close_range(0, ~0U, 0);
            }
        }
    """
    report = count(build_text("daemon.c", text, "-O1", "-pthread", "-D_GNU_SOURCE")).report
    [warning] = report["warnings"]
    assert "outlived" in warning
    assert len(report["processes"]) == 2
    assert sum(row["instructions"] for row in report["threads"]) == report["totals"]["instructions"]


def check_runs_bare(child, expected):
    counted = count("sh", "-c", f"{child}; echo $?")
    assert counted.outcome == (0, expected)
    assert not counted.report["complete"]
    assert any(Path(child.split()[0]).name in warning for warning in counted.report["warnings"])


def test_a_32_bit_child_runs_bare():
    text = ".globl _start\n_start: mov $1, %eax; mov $32, %ebx; int $0x80\n"
    child = build_text("small.S", text, "-m32", *FREESTANDING)
    if run("sh", "-c", child).status != 32:
        pytest.skip("this kernel runs no 32-bit programs")
    check_runs_bare(str(child), "32\n")


@pytest.mark.parametrize(
    "change",
    ["mount -t tmpfs none /proc", "mount -t tmpfs none $1; cd $1; cp $0 .; mkdir old; pivot_root . old"],
    ids=["no-proc", "new-root"],
)
def test_a_program_out_of_the_engines_reach_is_counted(change, tmp_path):
    program = build_text("seven.c", "int main(void) { return 7; }", "-static")
    command = ("unshare", "-m", "sh", "-ec", f"{change}; [ -e $0 ] && exec $0; exec ./${{0##*/}}", program, tmp_path)
    if run(*command).status != 7:
        pytest.skip("mounting is denied")
    counted = count(*command)
    assert counted.outcome == (7, "")
    assert counted.report["complete"]
    assert [
        row["returns"] for row in counted.report["functions"] if row["image"] == program.name and row["name"] == "main"
    ] == [1]


def test_a_setuid_child_runs_bare(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can make a program that changes the user")
    child = shutil.copy(shutil.which("id"), tmp_path / "setuid-id")
    os.chown(child, 65534, -1)
    os.chmod(child, 0o4755)
    if run(child, "-u").stdout != "65534\n":
        pytest.skip("setuid has no effect here")
    check_runs_bare(f"{child} -u", "65534\n0\n")


@pytest.mark.parametrize(
    ("ending", "number", "instructions"),
    [
        ("mov 0, %eax", signal.SIGSEGV, 0),
        ("ud2", signal.SIGILL, 0),
        ("div %ecx", signal.SIGFPE, 0),
        ("jmp *%rcx", signal.SIGSEGV, 1),
        ("mov $62, %eax; mov $15, %esi; syscall", signal.SIGTERM, 3),
    ],
)
def test_a_crash_is_counted_to_its_last_instruction(ending, number, instructions, mode):
    text = (
        f".globl _start\n_start: mov $39, %eax; syscall; mov %eax, %edi; mov $5000, %ecx\n1: loop 1b; nop; {ending}\n"
    )
    counted = count(build_text("crash.S", text + "nop; nop; ud2\n", *FREESTANDING), env=mode)
    assert (counted.status, counted.report["exit"]) == (128 + number, {"signal": number})
    assert counted.totals["instructions"] == 4 + 5000 + 1 + instructions
    assert not counted.report["complete"]
