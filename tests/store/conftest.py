import pytest

from deskhand import SQLiteStore


@pytest.fixture
def store():
    return SQLiteStore()
