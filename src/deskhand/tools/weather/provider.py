"""What a weather service must supply."""

import datetime
from dataclasses import dataclass
from typing import Literal, Protocol

import pydantic

from deskhand.core.results import Link
from deskhand.tools.service import Service


class Shape(pydantic.BaseModel):
    """A part of a service's reply. One that doesn't fit is malformed, and never becomes weather."""

    model_config = pydantic.ConfigDict(allow_inf_nan=False, str_max_length=200, defer_build=True)


@dataclass(frozen=True, slots=True)
class Place:
    name: str
    region: str
    country: str
    country_code: str
    latitude: float
    longitude: float
    population: int = 0
    kind: Literal["town", "country", "other"] = "town"

    def __str__(self) -> str:
        parts = self.name, self.region, self.country or self.country_code
        return ", ".join(dict.fromkeys(filter(None, parts)))


@dataclass(frozen=True, slots=True)
class Day:
    date: datetime.date
    conditions: str | None
    low: float | None
    high: float | None
    precipitation_percent: int | None


@dataclass(frozen=True, slots=True)
class Report:
    """Temperatures are in °C, and `time` is local. None is a value that the service lacks."""

    time: datetime.datetime
    zone: str
    conditions: str | None
    temperature: float
    feels_like: float | None
    humidity: float | None
    wind: float | None
    wind_unit: str
    days: list[Day]
    note: str = ""


class Provider(Protocol):
    service: Service
    credit: Link
    most_days: int

    async def places(self, name: str, language: str) -> list[Place]:
        """The service's matches, in its own order. `name` may be `town,region`."""

    async def report(self, place: Place, days: int) -> Report: ...
