import pytest

from deskhand import Agent, Model
from deskhand.events import DraftWithdrawn, TextDelta


@pytest.fixture
def cities():
    """The cities that the weather tool was really run for."""
    return []


@pytest.fixture
def weather(cities):
    def weather(city: str, days: int = 1) -> str:
        """Report a city's weather.

        Args:
            city: The city's name.
        """
        cities.append(city)
        return f"Sunny in {city}"

    return weather


@pytest.fixture
def events():
    return []


@pytest.fixture(params=["whole", "streamed"])
def ask(request, server, weather, events):
    """Run a question against the loopback server, once whole and once streamed."""

    async def ask(question="Weather?", *, tools=None, model=None, conversation=None, **options):
        model = Model(**{"name": "any", "base_url": server.url, **(model or {})})
        agent = Agent(model, [weather] if tools is None else tools, **options)
        if request.param == "whole":
            return await agent.arun(question, conversation=conversation)
        events[:] = [event async for event in agent.stream(question, conversation=conversation)]
        draft = ""
        for event in events:
            if isinstance(event, DraftWithdrawn):
                draft = ""
            elif isinstance(event, TextDelta):
                draft += event.text
        assert draft == events[-1].result.answer
        return events[-1].result

    return ask
