import statistics
from pathlib import Path

import pytest

from deskhand.testing import ScriptedModel, call
from evals import routing
from tests.tools.routing.office import office

DATA = Path(__file__).parents[3] / "shared" / "data" / "metatool"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="MetaTool's data isn't here")


@needs_data
@pytest.mark.parametrize(
    ("embeddings", "least"),
    [("off", 0.6), pytest.param(routing.EMBEDDINGS, 0.8, marks=pytest.mark.real_model)],
)
async def test_the_right_tool_is_offered(embeddings, least):
    assert statistics.mean(await routing.hits(*routing.load(DATA), embeddings)) >= least


@needs_data
async def test_the_prompt_is_ten_times_smaller():
    tools, cases = routing.load(DATA)
    routed, whole = [await routing.prompt_tokens(tools, cases[::200], on) for on in (True, False)]
    assert whole >= 10 * routed


async def test_only_the_right_first_tool_counts_as_reached():
    model = ScriptedModel(
        call("find_tools", query="share"), call("stock_price"), call("book_flight"), "No."
    )
    cases = [("ACME?", "stock_price"), ("Bill the flight", "send_invoice"), ("Hm", "gadget_1")]
    assert await routing.ask(model, office(), cases, "off") == 1
