"""Loopback fakes of Open-Meteo and OpenWeatherMap, after their documentation.

`python -m tests.tools.weather.fakes` serves Open-Meteo, and prints the variables that point at it.
"""

import datetime
import threading
from typing import NamedTuple

from tests.tools.fake_service import FakeService, Response

KEY = "0123456789abcdef0123456789abcdef"


class Town(NamedTuple):
    en: str
    zh: str
    region: tuple
    country: str
    latitude: float
    population: int
    aliases: tuple = ()
    feature: str = "PPL"


# The villages come first, as they have on the real service.
TOWNS = [
    Town("Beijing", "北京", ("Chongqing", "重庆市"), "CN", 30.73, 0),
    Town("Beijing", "北京", ("Sichuan", "四川"), "CN", 30.97, 0),
    Town("Beijing", "北京市", ("Beijing", "北京市"), "CN", 39.91, 18_960_744, ("Peking",), "PPLC"),
    Town("Hangzhou", "杭州", ("Zhejiang", "浙江"), "CN", 30.29, 9_236_032),
    Town("Shanghai", "上海", ("Shanghai", "上海市"), "CN", 31.22, 24_874_500),
    Town("Paris", "巴黎", ("Île-de-France", "法兰西岛"), "FR", 48.85, 2_138_551),
    Town("Paris", "帕里斯", ("Texas", "得克萨斯州"), "US", 33.66, 24_782),
    Town("Portland", "波特兰", ("Oregon", "俄勒冈州"), "US", 45.52, 652_503),
    Town("Portland", "波特兰", ("Maine", "缅因州"), "US", 43.66, 66_881),
    Town("Peking", "", ("Maine", "缅因州"), "US", 44.1, 300),
    Town("Atlanta", "亚特兰大", ("Georgia", "佐治亚州"), "US", 33.75, 510_823),
    Town("Saint-Étienne", "", ("Rhône-Alpes", ""), "FR", 45.43, 176_280, ("Saint Etienne",)),
    Town("France", "法国", ("", ""), "FR", 46.0, 66_987_244, (), "PCLI"),
]
COUNTRIES = {"CN": ("China", "中国"), "FR": ("France", "法国"), "US": ("United States", "美国")}
STATES = {"TX": "Texas", "ME": "Maine", "OR": "Oregon"}


def matching(query, *, chinese=True, by_prefix=True):
    name, *areas = (part.strip() for part in query.split(","))
    for town in TOWNS:
        names = [n.lower() for n in (town.en, town.zh if chinese else "", *town.aliases)]
        fits = name.lower() in names or (
            by_prefix and len(name) > 2 and any(n.startswith(name.lower()) for n in names)
        )
        own = (*town.region, town.country, *COUNTRIES[town.country])
        if fits and all(STATES.get(area, area) in own for area in areas):
            yield town


class FakeOpenMeteo(FakeService):
    """Both of its hosts in one. Change `current` and `daily` to change the weather."""

    def __init__(self, today=None, key=None):
        super().__init__()
        self.today, self.key = today or datetime.date.today(), key
        self.current = {
            "temperature_2m": 17.3,
            "apparent_temperature": 15.8,
            "relative_humidity_2m": 41,
            "weather_code": 2,
            "wind_speed_10m": 12.6,
        }
        self.daily = {
            "weather_code": [3, 61, 0, 71] * 4,
            "temperature_2m_min": [round(8.4 - day, 1) for day in range(16)],
            "temperature_2m_max": [21.5 - day for day in range(16)],
            "precipitation_probability_max": [10, 80, 0, 55] * 4,
        }
        self.environment = {
            "DESKHAND_OPEN_METEO_URL": self.url,
            "DESKHAND_OPEN_METEO_GEOCODING_URL": self.url,
        }

    def respond(self, request):
        try:
            if request.query.get("apikey") != self.key:
                raise ValueError("The supplied API key is invalid.")
            answer = {"/v1/search": self._search, "/v1/forecast": self._forecast}[request.path]
            return Response({"generationtime_ms": 0.5, **answer(request.query)})
        except (KeyError, ValueError) as error:
            return Response({"error": True, "reason": str(error)}, 400)

    def _search(self, query):
        zh, count = query.get("language") == "zh", int(query.get("count", 10))
        if not 1 <= count <= 100:
            raise ValueError("Parameter count must be between 1 and 100.")
        results = []
        for town in matching(query["name"], chinese=zh):
            fields = {
                "name": town.zh if zh else town.en,
                "latitude": town.latitude,
                "longitude": 116.4,
                "feature_code": town.feature,
                "country_code": town.country,
                "country": COUNTRIES[town.country][zh],
                "admin1": town.region[zh],
                "population": town.population,
            }
            results.append({name: value for name, value in fields.items() if value})
        return {"results": results[:count]} if results else {}

    def _forecast(self, query):
        days = int(query.get("forecast_days", 7))
        if not 0 <= days <= 16 or query["timezone"] != "auto":
            raise ValueError("Forecast days is invalid. Allowed range 0 to 16.")
        dates = [str(self.today + datetime.timedelta(day)) for day in range(days)]
        daily = {name: self.daily[name][:days] for name in query["daily"].split(",")}
        current = {name: self.current[name] for name in query["current"].split(",")}
        return {
            "latitude": float(query["latitude"]),
            "longitude": float(query["longitude"]),
            "timezone": "Asia/Shanghai",
            "utc_offset_seconds": 28800,
            "current": {"time": f"{self.today}T14:15", "interval": 900, **current},
            "daily": {"time": dates, **daily},
        }


class FakeOpenWeatherMap(FakeService):
    """It is 19:10 on 1 June 2026 in UTC, and already 2 June in the town."""

    NOW = int(datetime.datetime(2026, 6, 1, 19, 10, tzinfo=datetime.UTC).timestamp())

    def respond(self, request):
        query = request.query
        if query.get("appid") != KEY:
            return Response({"cod": 401, "message": "Invalid API key."}, 401)
        if request.path == "/geo/1.0/direct":
            # It gives no population, but lists the better-known places first.
            towns = sorted(matching(query["q"], by_prefix=False), key=lambda t: -t.population)
            return Response([self._match(town) for town in towns][: min(int(query["limit"]), 5)])
        zero = 0 if query.get("units") == "metric" else 273.15
        if request.path == "/data/2.5/weather":
            now = self._reading(self.NOW, zero + 17.3, 802, "scattered clouds")
            return Response({**now, "timezone": 28800, "name": "Beijing", "cod": 200})
        if request.path == "/data/2.5/forecast":
            steps = []
            for step in range(40):
                sky = (500, "light rain") if step == 8 else (800, "clear sky")
                reading = self._reading(self.NOW + 6600 + step * 10800, zero + 10 + step, *sky)
                steps.append({**reading, "pop": 0.57 if step == 8 else 0})
            return Response({"cod": "200", "cnt": 40, "list": steps, "city": {"timezone": 28800}})
        return Response({"cod": "404", "message": "Internal error"}, 404)

    def _match(self, town):
        names = {"local_names": {"zh": town.zh, "en": town.en}} if town.zh else {}
        place = {"lat": town.latitude, "lon": 116.4, "country": town.country}
        return {"name": town.en, "state": town.region[0], **place, **names}

    def _reading(self, time, temperature, sky, description):
        return {
            "dt": time,
            "main": {"temp": temperature, "feels_like": temperature - 1.5, "humidity": 41},
            "weather": [{"id": sky, "description": description}],
            "wind": {"speed": 3.5},
        }


if __name__ == "__main__":
    with FakeOpenMeteo() as fake:
        for variable, address in fake.environment.items():
            print(f"export {variable}={address}", flush=True)  # noqa: T201
        threading.Event().wait()
