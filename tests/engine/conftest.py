import pytest

from support import BUILD

pytest.register_assert_rewrite("engine.cases")

CHECKED = {"TALLY_ENGINE": BUILD / "checked/tally-engine"}
MODES = {
    "default": {},
    "traces": CHECKED | {"TALLY_TRACE_THRESHOLD": 1},
    "tiny-cache": CHECKED | {"TALLY_TRACE_THRESHOLD": 8, "TALLY_CACHE_KIB": 256, "TALLY_LARGE_PROGRAM": 2000},
    "large": CHECKED | {"TALLY_TRACE_THRESHOLD": 2, "TALLY_LARGE_PROGRAM": 1, "TALLY_RENEWAL_BLOCKS": 200},
}


@pytest.fixture(params=MODES)
def mode(request):
    """Environment variables that send the engine down each of its paths."""
    return MODES[request.param]
