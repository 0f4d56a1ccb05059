"""Set-up shared by all end-to-end tests. The helpers themselves are in `support`."""

import os
import resource
import signal

import pytest

pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption("--repeat", type=int, default=1, help="run each test this many times")


def pytest_configure():
    # Many test programs die by a signal on purpose.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    os.environ.pop("DEBUGINFOD_URLS", None)  # Some systems set it, and no test may reach their servers.
    # A background job or nohup ignores these, and so would every test program. A handler is not inherited.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def state_folder(tmp_path_factory):
    """Keeps the private seed of `tally compare`, and saved translations, out of the developer's home folder."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    os.environ["TALLY_TRANSLATIONS"] = str(tmp_path_factory.mktemp("translations"))
    os.environ["TALLY_TRANSLATIONS_MIB"] = "512"


def pytest_generate_tests(metafunc):
    repeat = metafunc.config.getoption("repeat")
    if repeat > 1:
        metafunc.fixturenames.append("repetition")
        metafunc.parametrize("repetition", range(repeat))
