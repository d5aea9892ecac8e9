"""Real tool runs for the evidence check to be tried on."""

import csv
import datetime
import random
import re

from deskhand import Agent
from deskhand.core.messages import UserMessage
from deskhand.core.model import Offer
from deskhand.testing import ScriptedModel, call
from deskhand.tools import Calculator, Database, Python
from deskhand.tools.database.demo import demo_database

TOOL_OF = {"sql": "database_query", "expression": "calculator", "code": "python_executor"}


def track(parcel: str) -> dict:
    """Find a parcel."""
    return {"kg": 2.35, "km_away": 418, "due": "2026-01-04T14:30:00", "parcel": parcel}


def news(query: str) -> str:
    """Search the news."""
    return (
        "The 3,820-metre bridge cost $2.4bn, and opened in 2024. Some 86,500 vehicles cross it "
        f"daily, 12.5% more than planned.\nYou searched for: {query}"
    )


def generated_files(folder):
    chance, first = random.Random(7), datetime.date(2024, 1, 1)
    rides = [["ride_id", "day", "station", "bike", "rider", "km", "minutes", "fare"]]
    for number in range(1001, 2438):
        km = round(chance.uniform(0.5, 24), 1)
        rides.append([
            number,
            first + datetime.timedelta(chance.randrange(366)),
            chance.choice(["Pier 39", "5th Avenue", "Terminal 2", "3号码头", "Old Mill"]),
            chance.choice(["Roadster 7", "Volt 250", "City X3"]),
            chance.choice(["member", "member", "casual"]),
            km,
            round(km * chance.uniform(3, 5)),
            round(1.5 + km * chance.uniform(0.7, 1.1), 2),
        ])  # fmt: skip
    accounts = [["region", "year", "revenue", "cost"]]
    for region, costs in (("North", 0.7), ("South", 1.1), ("East", 0.8), ("West", 0.9)):
        for year in (2022, 2023, 2024):
            revenue = chance.randrange(30_000_000, 90_000_000)
            accounts.append([region, year, revenue, round(revenue * costs)])
    for name, rows in (("rides", rides), ("accounts", accounts)):
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    return Database(folder / "rides.csv", folder / "accounts.csv")


class Bench:
    """Tools on the demo database, or on files that it generates in `folder`."""

    def __init__(self, folder=None):
        database = generated_files(folder) if folder else demo_database()
        self.tools = Agent(ScriptedModel(), [database, Calculator(), Python(), track, news]).tools
        self.offers = [Offer(tool, tool.brief("", 4000)) for tool in self.tools]

    def steps(self, calls):
        """Run the calls, each a tool's name and its arguments, one after another."""
        model = ScriptedModel(*(call(tool, **arguments) for tool, arguments in calls), "Done.")
        return Agent(model, self.tools, max_turns=len(calls) + 2).run("Go.").steps

    def given(self, question, steps):
        """The arguments of `trace` that follow the answer."""
        return [UserMessage(question)], steps, self.offers, "", datetime.date(2026, 1, 2)

    def close(self):
        for tool in self.tools:
            tool.close()


def call_of(written):
    arguments = dict(written)
    return arguments.pop("tool", None) or TOOL_OF[next(iter(arguments))], arguments


def values_of(steps):
    """Each step's rows, or else the numbers in its text as one row."""
    values = {}
    for name, step in zip("abc", steps, strict=False):
        assert step.ok, step.text
        texts = re.findall(r"-?\d[\d,]*(?:\.\d+)?", step.text)
        numbers = [(float if "." in text else int)(text.replace(",", "")) for text in texts]
        values |= {name: step.result.rows or [numbers], f"n{name}": len(step.result.rows)}
    return values
