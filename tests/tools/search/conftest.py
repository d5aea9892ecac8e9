import contextlib

import pytest

from tests.tools.search.fakes import FAKES, FakeTavily


@pytest.fixture
def start(monkeypatch):
    """Start a fake, and point the settings at it."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with contextlib.ExitStack() as stack:

        def started(kind, **options):
            fake = stack.enter_context(kind(**options))
            for name, value in fake.environment.items():
                monkeypatch.setenv(name, value)
            return fake

        yield started


@pytest.fixture(params=FAKES, ids=lambda kind: kind.name)
def fake(request, start):
    return start(request.param)


@pytest.fixture
def tavily(start):
    return start(FakeTavily)
