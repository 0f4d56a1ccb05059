"""tally.yaml: each mistake gets its line, and where one can be guessed, a suggestion."""

import pytest

ONE = "benchmarks:\n  - run: ./turns 10\n"


@pytest.mark.parametrize(
    ("text", "line", "hint"),
    [
        ("benchmark:\n  - run: x\n", 1, "did you mean 'benchmarks'"),
        (ONE + "    only-in: start\n", 3, "did you mean 'only_in'"),
        (ONE + "    run: ./turns 20\n", 3, "is a dash missing"),
        (ONE + "limits:\n  instrucions: 1%\n", 4, "did you mean 'instructions'"),
        (ONE + "limits:\n  estimated-cycles: 1%\n", 4, "did you mean 'estimated_cycles'"),
        (ONE + "limits: {instructions: 1}\n", 3, "%"),
        (ONE + "timeout: soon\n", 3, "30s"),
        (ONE + "    harness: comand\n", 3, "did you mean 'command'"),
        (ONE + "\t- run: x\n", 3, "indent with spaces"),
        (ONE + "  - name: x\n", 3, "add `run: COMMAND`"),
        (ONE + "  - run: ./turns $NOT_SET_ANYWHERE\n", 3, "NOT_SET_ANYWHERE is not set"),
        (ONE + "  - run: echo ${NOT_SET_ANYWHERE} | cat\n", 3, "NOT_SET_ANYWHERE is not set"),
        (ONE + "---\n" + ONE, 4, "second document"),
        ("benchmarks:\n  - {name: a, run: x}\n  - {name: a, run: y}\n", 3, "already that of line 2"),
        (ONE + "limits:\u00a0{instructions: 1%}\n", 3, "line 3 has a no-break space"),
        ("```yaml\n" + ONE, 1, "Markdown"),
        ("", 1, "the suite is empty"),
        ("[" * 100, 1, "nested too deeply"),
    ],
)
def test_a_mistake_gets_its_line(project, text, line, hint):
    project.write("tally.yaml", text)
    result = project.bench()
    assert result.status == 2
    assert f"tally.yaml:{line}: " in result.stderr
    assert hint in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_the_same_suite(project, encoding):
    project.write("tally.yaml", ONE)
    clean = project.bench().counts
    (project.folder / "tally.yaml").write_bytes(ONE.replace("\n", "\r\n").encode(encoding))
    assert project.bench().counts == clean


def test_paths_are_from_the_files_own_folder(project):
    project.write("perf/suite.yaml", "benchmarks:\n  - {name: one, run: ../turns 10}\n")
    assert project.bench("--file", "perf/suite.yaml").statuses == {"one": "measured"}
