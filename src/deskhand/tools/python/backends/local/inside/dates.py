"""Lets a date column meet a `datetime.date`. pandas holds it as timestamps, which equal no date."""

import datetime
import functools
from collections.abc import Callable
from typing import Any

import pandas as pd


def install() -> None:
    column = pd.arrays.DatetimeArray
    for name in ("_cmp_method", "isin"):
        setattr(column, name, _taking_dates(getattr(column, name)))


def _taking_dates(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(self: Any, other: Any, *arguments: Any) -> Any:
        if type(other) is datetime.date:
            other = pd.Timestamp(other, tz=self.tz)
        elif pd.api.types.is_object_dtype(other) and pd.api.types.infer_dtype(other) == "date":
            other = pd.DatetimeIndex(other, tz=self.tz).array
        return original(self, other, *arguments)

    return method
