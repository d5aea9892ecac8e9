import email.utils
import time
from contextlib import ExitStack

import pytest

from deskhand import Agent, Conversation, Model, ModelError, SetupError
from deskhand.events import Notice
from deskhand.models import connection
from tests.model_server import Drop, ModelServer, Raw, Say, Stream

SSE = {"Content-Type": "text/event-stream"}


@pytest.mark.parametrize(
    "failure",
    [
        *(Raw(status, "busy") for status in (408, 429, 500, 502, 503, 529)),
        Drop(),
        Raw(200, '{"choices": [{"mess'),
        Raw(200, '{"choices": [1]}'),
        Raw(200, 'data: {"error": {"message": "overloaded"}}\n\n', SSE),
        Say("It is", finish="insufficient_system_resource"),
    ],
)
async def test_passing_failures_are_retried(server, ask, failure):
    server.script(failure, failure, "Sunny.")
    result = await ask()
    assert (result.answer, len(server.requests), result.usage.requests) == ("Sunny.", 3, 1)


async def test_retries_are_bounded_and_leave_the_conversation_alone(server, ask):
    server.script(forever=Raw(503, {"error": {"message": "overloaded"}}))
    conversation = Conversation()
    with pytest.raises(ModelError, match=r"503 \(overloaded\).*4 tries") as failure:
        await ask(conversation=conversation)
    assert (len(server.requests), failure.value.status, conversation.messages) == (4, 503, [])


async def test_retry_after_is_honoured(server, ask):
    server.script(Raw(429, "", {"Retry-After": "0.3"}), "Sunny.")
    await ask()
    assert server.times[1] - server.times[0] >= 0.3


@pytest.mark.parametrize("as_date", [False, True])
async def test_a_very_long_retry_after_ends_the_run(server, ask, as_date):
    wait = email.utils.formatdate(time.time() + 3600, usegmt=True) if as_date else "3600"
    server.script(Raw(429, "", {"Retry-After": wait}), "never asked for")
    with pytest.raises(ModelError, match=r"wait of 3,(599|600) s"):
        await ask()


@pytest.mark.parametrize(
    ("status", "said", "fix"),
    [
        (400, "bad", "--protocol"),
        (400, "model does not support tools", "--protocol text"),
        (400, "maximum context length", "context_tokens"),
        (401, "Incorrect key:\nsecret-key-1234", "DEEPSEEK_API_KEY"),
        (402, "Insufficient Balance", "out of credit"),
        (429, "insufficient_quota", "out of credit"),
        (404, "no such model", "--model"),
        (422, "bad", "--model"),
    ],
)
async def test_final_failures_get_one_line_and_no_retry(server, ask, status, said, fix):
    server.script(forever=Raw(status, {"error": {"message": said}}))
    with pytest.raises(ModelError) as failure:
        await ask(model={"name": "deepseek", "api_key": "secret-key-1234"})
    message = str(failure.value)
    assert len(server.requests) == 1
    assert str(status) in message
    assert fix in message
    assert "\n" not in message
    assert "secret-key" not in message


async def test_a_wrong_address_fails_at_once_without_its_password(ask):
    with pytest.raises(ModelError, match=r"can't be reached.*--base-url") as failure:
        await ask(model={"base_url": "http://ann:hunter2@127.0.0.1:1/v1?key=abc"})
    assert "hunter2" not in str(failure.value)
    assert "abc" not in str(failure.value)


async def test_a_new_run_waits_out_an_outage_of_an_address_that_has_answered(closed_address):
    with ModelServer() as first:
        first.script("Sunny.")
        agent = Agent(Model("any", base_url=first.url))
        await agent.arun("Weather?")
    with ExitStack() as later:
        async for event in agent.stream("And now?"):
            if isinstance(event, Notice) and "can't be reached" in event.message:
                later.close()
                later.enter_context(ModelServer(first.port)).script("Rainy.")
    assert event.result.answer == "Rainy."
    with pytest.raises(ModelError, match="--base-url"):  # another address is still new
        await Agent(Model("any", base_url=closed_address)).arun("Weather?")


async def test_a_web_page_is_not_an_answer(server, ask):
    server.script(Raw(200, "<html>Welcome</html>", {"Content-Type": "text/html"}))
    with pytest.raises(ModelError, match="/v1"):
        await ask()


async def test_a_redirect_is_not_followed(server, ask):
    with ModelServer() as elsewhere:
        server.script(Raw(307, "", {"Location": f"{elsewhere.url}/chat/completions"}))
        with pytest.raises(ModelError, match="307"):
            await ask()
    assert not elsewhere.requests


async def test_a_silent_server_times_out(server, ask):
    server.script(Say("Late.", delay=2), "Sunny.")
    assert (await ask(model={"timeout": 0.5})).answer == "Sunny."


async def test_an_endless_reply_is_refused(server, ask, monkeypatch):
    monkeypatch.setattr(connection, "MAX_REPLY_BYTES", 1000)
    server.script(Stream([{"content": "on and "}] * 100))
    with pytest.raises(ModelError, match="max_tokens"):
        await ask()


async def test_a_question_that_cannot_fit_is_refused_before_any_request(server, ask):
    with pytest.raises(SetupError, match="context_tokens"):
        await ask("长" * 5000, model={"context_tokens": 4000})
    assert not server.requests
