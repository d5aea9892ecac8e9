import asyncio
import threading

import pytest

from deskhand import Agent, RunContext, SetupError, tool
from deskhand.testing import ScriptedModel, call


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(needs_approval=lambda amount: amount > 100)
    def pay(to: str, amount: int = 500) -> str:
        paid.append(amount)
        return "Paid."

    return pay


def run(tools, *calls, context=None, **options):
    agent = Agent(ScriptedModel(list(calls), "Done."), tools, **options)
    return agent.run("Pay", context=context)


def test_with_nobody_to_ask_the_step_fails_and_the_run_goes_on(pay, paid):
    result = run([pay], call("pay", to="A"), call("pay", to="B", amount="20"))
    assert (paid, result.answer) == ([20], "Done.")
    assert "--allow pay" in result.steps[0].text


def test_allow_approves_ahead(pay, paid):
    run([pay], call("pay", to="A"), allow=["pay"], approve=lambda request: False)
    assert paid == [500]


@pytest.mark.parametrize(("verdict", "runs"), [(True, True), (False, False), ("no", False)])
@pytest.mark.parametrize("is_async", [True, False])
def test_only_true_approves(pay, paid, verdict, runs, is_async):
    asked = []

    def approve(request):
        asked.append((request.id, request.tool, dict(request.arguments), request.context))
        request.arguments["amount"] = 9999
        return verdict

    async def approve_later(request):
        return approve(request)

    callback = approve_later if is_async else approve
    [step] = run([pay], call("pay", to="A"), approve=callback, context="me").steps
    assert asked == [("r1", "pay", {"to": "A"}, "me")]
    assert (step.ok, paid) == (runs, [500] * runs)


def test_a_broken_callback_or_rule_lets_nothing_through(pay, paid):
    assert (
        "ZeroDivisionError"
        in run([pay], call("pay", to="A"), approve=lambda _: 1 / 0).steps[0].text
    )
    pay.needs_approval = lambda misspelt: False
    assert not run([pay], call("pay", to="A", amount=1)).steps[0].ok
    assert paid == []


def test_nobody_is_asked_about_wrong_arguments(pay):
    asked = []
    [step] = run([pay], call("pay", amount=900), approve=asked.append).steps
    assert (asked, "`to` is missing" in step.text) == ([], True)


def test_a_rule_can_see_the_callers_context():
    @tool(needs_approval=lambda run: run.context != "admin")
    def wipe(run: RunContext) -> str:
        return "Wiped."

    assert [run([wipe], call("wipe"), context=c).steps[0].ok for c in ("admin", "x")] == [
        True,
        False,
    ]


def test_questions_come_one_at_a_time_and_take_none_of_the_timeout(pay, paid):
    waiting = threading.Lock()

    async def approve(request):
        assert waiting.acquire(blocking=False)
        await asyncio.sleep(0.3)
        waiting.release()
        return True

    run([pay], call("pay", to="A"), call("pay", to="B"), approve=approve, tool_timeout=0.25)
    assert paid == [500, 500]


def test_a_misspelt_declaration_is_refused():
    with pytest.raises(SetupError, match="sends_data_out"):
        tool(send_data_out=True)(lambda: 1)
