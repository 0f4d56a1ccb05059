"""The markers for Rust and Go. Two regions differ by turns of a loop, so the markers' own cost drops out."""

import pytest

from support import ROOT, count, require, run

RUST = """
#[inline(never)]
fn spin(turns: u64) {
    unsafe { std::arch::asm!("2: dec {0}", "jnz 2b", inout(reg) turns => _) };
}

#[inline(never)]
fn timed(name: &str, turns: u64) {
    tally::measure(name, || spin(turns));
}

fn main() {
    let before = tally::read();
    {
        let _region = tally::region("outer");
        timed("short", 1000);
        timed(&"longer than this"[..4], 6000);
    }
    std::panic::set_hook(Box::new(|_| {}));
    let _ = std::panic::catch_unwind(|| tally::measure("panics", || panic!()));
    spin(1_000_000);
    println!("{:?}", before.map(|before| tally::read().unwrap().conditional_branches - before.conditional_branches));
}
"""

GO = """
package main

import ("fmt"; "runtime"; "tally"; "time")

func spin(turns uint64)

func timed(name string, turns uint64) { tally.Measure(name, func() { spin(turns) }) }

func main() {
    runtime.GOMAXPROCS(1)
    outer := tally.Begin("outer")
    before, isCounted := tally.Read()
    for _, round := range "abcde" { // the scheduler may break into some
        timed("short " + string(round), 1000)
        timed(("long " + string(round) + " and more")[:6], 6000)
    }
    after, _ := tally.Read()
    outer.End()
    func() { defer func() { recover() }(); tally.Measure("panics", func() { panic(0) }) }()
    done := make(chan bool)
    tally.Measure("waits", func() {
        go func() { time.Sleep(time.Millisecond); spin(1000000); done <- true }()
        <-done
    })
    fmt.Println(isCounted, after.ConditionalBranches - before.ConditionalBranches)
}
"""
GO_SPIN = "TEXT ·spin(SB), 4, $0-8\n MOVQ turns+0(FP), AX\nagain:\n DECQ AX\n JNZ again\n RET\n"


def regions_of(counted):
    assert counted.report["warnings"] == []
    costliest_first = sorted(counted.report["regions"], key=lambda row: -row["instructions"])
    own = [row for row in costliest_first if not row["name"].endswith("(other threads)")]
    regions = {row["name"].split()[0]: row["instructions"] for row in own}  # the least of its rounds
    assert not any("more" in row["name"] for row in costliest_first)
    assert regions["long"] - regions["short"] == 2 * 5000
    assert regions["outer"] > regions["long"] + regions["short"]
    assert regions["panics"] < 1_000_000
    return regions


@pytest.mark.parametrize("level", ["0", "3"])
def test_rust(tmp_path, level):
    require("rustc")
    rustc = ["rustc", "--edition=2021", f"-Copt-level={level}", "-Dwarnings"]
    (tmp_path / "main.rs").write_text(RUST)
    run(*rustc, "--crate-type=lib", "--crate-name=tally", ROOT / "rust/src/lib.rs", cwd=tmp_path, check=True)
    run(*rustc, "--extern=tally=libtally.rlib", "main.rs", cwd=tmp_path, check=True)
    assert run(tmp_path / "main").outcome == (0, "None\n")
    counted = count(tmp_path / "main", check=True)
    regions_of(counted)
    assert 1_007_000 <= int(counted.stdout.strip("Some()\n")) < 1_200_000


def test_go(tmp_path):
    require("go")
    for name, text in {"main.go": GO, "spin_amd64.s": GO_SPIN, "go.mod": "module app\ngo 1.19\n"}.items():
        (tmp_path / name).write_text(text)
    go = {"cwd": tmp_path, "env": {"CGO_ENABLED": 0, "GOPROXY": "off"}, "check": True, "timeout": 180}
    run("go", "mod", "edit", "-require", "tally@v0.0.0", "-replace", f"tally={ROOT / 'go'}", **go)
    run("go", "build", **go)
    assert run(tmp_path / "app").outcome == (0, "false 0\n")
    counted = count(tmp_path / "app", env={"GODEBUG": "asyncpreemptoff=1"}, check=True)
    assert regions_of(counted)["waits"] > 2_000_000
    assert counted.stdout.startswith("true") and 35_000 <= int(counted.stdout.split()[1]) < 200_000
