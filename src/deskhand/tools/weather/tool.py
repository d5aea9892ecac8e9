"""What a model sees of the weather tool."""

import dataclasses
import re
from typing import Annotated

import pydantic

from deskhand.core.errors import SetupError
from deskhand.core.guidance import Guide
from deskhand.core.results import ToolResult
from deskhand.core.settings import Settings, load_settings
from deskhand.core.tool import Tool
from deskhand.tools.service import ServiceError
from deskhand.tools.weather.choice import choose
from deskhand.tools.weather.places import find_place
from deskhand.tools.weather.wording import worded

# Not a sales forecast, a table of past weather, being under the weather, or 今天气氛 (the mood).
_ASKS_ABOUT_WEATHER = re.compile(
    r"(?<!under the )\bweather "
    r"(?:like|in|at|for|be|going|forecast|today|tonight|tomorrow|now|this)\b"
    r"|\b(?:what|how)(?:'s| is) the weather\b"
    r"|\b(?:is it|will it|it going to)(?: be)? (?:rain|snow|sunny|windy|cloudy|hot|cold|warm)"
    r"|\bhow (?:hot|cold|warm|windy|humid) (?:is|will) it\b|\bneed an umbrella\b"
    r"|天气(?:怎|如何|预报|情况|状况|好|咋|[?？。]|$)|[今明后]天的?(?:天气|气温)|气温.{0,3}(?:多少|几度)"
    r"|会不?会?下[雨雪]|下[雨雪]吗|带伞",
    re.IGNORECASE,
)


class Weather(Tool):
    """Current weather and a forecast, from Open-Meteo or OpenWeatherMap.

    Args:
        provider: `open-meteo` or `openweathermap`. By default the configured one, else
            OpenWeatherMap if there is a key for it, else Open-Meteo.
        api_key: The provider's key, in place of its variable.
        base_url: Another address for all of the provider's requests.
        timeout: Seconds for a whole call.
        settings: In place of `DESKHAND_*` and config.toml.
    """

    name = "get_weather"
    sends_data_out = has_fixed_receiver = public_results = safe_to_repeat = True
    guide = Guide(
        cue=_ASKS_ABOUT_WEATHER,
        instructions=(
            "Get the weather. city is the place's name alone, as the user wrote it. "
            "days counts from today: 1 is today only, 2 reaches tomorrow, 7 is a week."
        ),
        requests=("Will it rain in Lisbon tomorrow?", "成都这几天冷不冷？"),
    )

    def __init__(
        self,
        provider: str | None = None,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        timeout: float | None = None,
        settings: Settings | None = None,
    ) -> None:
        if timeout is not None and not timeout > 0:
            raise SetupError("`timeout` must be a number of seconds above 0.")
        addresses = ("open_meteo_url", "open_meteo_geocoding_url", "openweathermap_url")
        given = {"weather_timeout": timeout, **dict.fromkeys(addresses, base_url)}
        settings = (settings or load_settings()).model_copy(
            update={name: value for name, value in given.items() if value is not None}
        )
        self.provider, self._source, self.hint = choose(provider, api_key, settings)

    def deadline(self, default: float) -> None:
        """None, since `run` keeps the time and can name the service that was slow."""

    async def run(self, city: str, days: Annotated[int, pydantic.Field(ge=0)] = 3) -> ToolResult:
        """Get a city's weather now, and its forecast. It has no past weather.

        Args:
            city: Its name, such as Lyon or 成都, or with its region: Paris, Texas.
            days: Days of forecast, counting today.
        """
        source = self._source
        try:
            async with source.service.in_time():
                place, doubt = await find_place(source, city)
                report = await source.report(place, min(max(days, 1), source.most_days))
        except ServiceError as error:
            return error.result()
        limit = f"The forecast reaches only {source.most_days} days."
        result = worded(place, report, [doubt, limit if days > source.most_days else ""])
        return dataclasses.replace(result, links=[source.credit])
