"""Reads values as Python's types where those hold them exactly, and otherwise as their text."""

from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap, Loader
from psycopg.pq import Format
from psycopg.types.string import TextLoader

# Parsed JSON would round its numbers, and turn JSON's null into SQL's.
_AS_TEXT = """
    json jsonb record inet cidr int4range int8range numrange daterange tsrange tstzrange
    int4multirange int8multirange nummultirange datemultirange tsmultirange tstzmultirange
"""
_TIMES = ("date", "time", "timetz", "timestamp", "timestamptz", "interval")


class _TimeLoader(Loader):
    """Python has no infinity, no year before 1 or after 9999, no 24:00 and no span of months."""

    def __init__(self, oid: int, context: Any = None) -> None:
        super().__init__(oid, context)
        usual = psycopg.adapters.get_loader(oid, Format.TEXT)
        assert usual is not None
        self._load = usual(oid, context).load

    def load(self, data: Buffer) -> Any:
        text = bytes(data)
        if b"mon" in text or b"year" in text or b"infinity" in text:
            return text.decode()
        try:
            return self._load(text)
        except psycopg.DataError:
            return text.decode()


def keep_exact(adapters: AdaptersMap) -> None:
    for name in _AS_TEXT.split():
        adapters.register_loader(name, TextLoader)
    for name in _TIMES:
        adapters.register_loader(name, _TimeLoader)
