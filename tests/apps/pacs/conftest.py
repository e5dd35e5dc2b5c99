from contextlib import closing

import pytest

from tests.support.odd_pacs import OddDimse, OddWeb


@pytest.fixture
def dimse():
    with closing(OddDimse()) as server:
        yield server


@pytest.fixture
def web():
    with closing(OddWeb()) as server:
        yield server


@pytest.fixture(params=["dimse", "web"])
def odd(request):
    return request.getfixturevalue(request.param)
