"""Teaches the methods of pandas that don't take a decimal column for numbers."""

import functools
from collections.abc import Callable
from typing import Any

import pandas as pd

from deskhand.tools.python.backends.local.inside.decimals import as_floats, is_decimal

Method = Callable[..., Any]


def install() -> None:
    for owner, name, replacement in (
        (pd.Series, "__array__", _for_numpy),
        (pd.Series, "nlargest", _by_rank),
        (pd.Series, "nsmallest", _by_rank),
        (pd.Series, "clip", _on_floats),
        (pd.Series, "describe", _on_floats),
        (pd.DataFrame, "describe", _on_floats),
        (pd.DataFrame, "select_dtypes", _select),
    ):
        setattr(owner, name, _for_decimals(getattr(owner, name), replacement))


def _for_decimals(original: Method, replacement: Method) -> Method:
    @functools.wraps(original)
    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        if _has_decimals(self) and not options.get("inplace"):
            return replacement(original, self, *arguments, **options)
        return original(self, *arguments, **options)

    return method


def _has_decimals(data: pd.Series | pd.DataFrame) -> bool:
    return any(map(is_decimal, [data.dtype] if isinstance(data, pd.Series) else data.dtypes))


def _floats(data: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
    if isinstance(data, pd.Series):
        return data.astype(float)
    return data.astype({name: float for name, kind in data.dtypes.items() if is_decimal(kind)})


def _for_numpy(original: Method, series: pd.Series, dtype: Any = None, copy: Any = None) -> Any:
    return as_floats(series.array) if dtype is None else original(series, dtype)


def _on_floats(original: Method, data: Any, *arguments: Any, **options: Any) -> Any:
    return original(_floats(data), *arguments, **options)


def _by_rank(original: Method, series: pd.Series, *arguments: Any, **options: Any) -> pd.Series:
    ranks = series.rank(method="dense").astype(float).reset_index(drop=True)
    return series.iloc[original(ranks, *arguments, **options).index]


def _select(original: Method, frame: pd.DataFrame, *arguments: Any, **options: Any) -> Any:
    numbered = frame.iloc[:0].set_axis(range(frame.shape[1]), axis="columns")
    return frame.iloc[:, list(original(_floats(numbered), *arguments, **options).columns)]
