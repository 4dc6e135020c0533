import time

import pytest


@pytest.fixture(autouse=True)
def time_zone():
    """Times with no zone are local, so the tests choose the zone: UTC, unless they call this."""

    def choose(name):
        patch.setenv("TZ", name)
        time.tzset()

    with pytest.MonkeyPatch.context() as patch:
        choose("UTC")
        yield choose
    time.tzset()
