import sqlite3
from contextlib import closing

import pytest

from tests.tools.database.cases import FOLDER


def _build(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {script}")
    return path


@pytest.fixture
def make(tmp_path):
    """Run a script on a database file, new or not, and return its path."""
    return lambda script, name="test.db": _build(tmp_path / name, script)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    script = (FOLDER / "fixture.sql").read_text(encoding="utf-8")
    return _build(tmp_path_factory.mktemp("shop") / "shop.db", script)
