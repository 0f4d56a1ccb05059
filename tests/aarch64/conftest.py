import contextlib

import pytest

pytest.register_assert_rewrite("engine.cases", "aarch64.guest", "aarch64.exactness")


@pytest.fixture(scope="session")
def guests():
    """Gives a machine with that hardware. Each is booted once, and again after it has stopped answering."""
    from aarch64.guest import start_guest

    running = {}
    with contextlib.ExitStack() as stack:

        def find(hardware):
            if hardware in running and running[hardware][0].is_stuck():
                running.pop(hardware)[1].close()
            if hardware not in running:
                own = stack.enter_context(contextlib.ExitStack())
                running[hardware] = own.enter_context(start_guest(hardware)), own
            running[hardware][0].clear()
            return running[hardware][0]

        yield find
