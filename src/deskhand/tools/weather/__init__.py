"""The `get_weather` tool."""

from deskhand.tools.weather.tool import Weather

__all__ = ["Weather"]
