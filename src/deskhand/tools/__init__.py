"""The built-in tools."""

from typing import TYPE_CHECKING

from deskhand._lazy import lazy_exports

if TYPE_CHECKING:
    from deskhand.tools.calculator import Calculator as Calculator
    from deskhand.tools.chart import Chart as Chart
    from deskhand.tools.database import Database as Database
    from deskhand.tools.python import Python as Python
    from deskhand.tools.routing import Router as Router
    from deskhand.tools.search import WebSearch as WebSearch
    from deskhand.tools.weather import Weather as Weather

__all__, __getattr__ = lazy_exports(
    __name__,
    {
        "calculator": ["Calculator"],
        "chart": ["Chart"],
        "database": ["Database"],
        "python": ["Python"],
        "routing": ["Router"],
        "search": ["WebSearch"],
        "weather": ["Weather"],
    },
)
