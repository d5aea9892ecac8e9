import pytest
from hypothesis import given
from hypothesis import strategies as st

from deskhand import ToolResult
from deskhand.core import secrets
from deskhand.core.figures import Figure, marked
from deskhand.core.messages import AssistantMessage
from deskhand.store.hiding import Hider, hide_in_question, typed_secrets
from deskhand.testing import call
from tests.store.support import all_bytes, ask, draw

KEY = "correct-horse-77"


def test_a_known_secret_is_nowhere(store):
    def rows(word: str):
        cells = [KEY, KEY.encode(), [{KEY: KEY}], {KEY}, 31415926535]
        return ToolResult(text="Rows.", columns=[KEY], rows=[[cell] for cell in cells])

    def many():
        return [{"cell": KEY if n == 400 else "x"} for n in range(500)]

    secrets.remember(KEY)
    secrets.remember("31415926535")
    store.setup = {"notes": KEY}
    calls = [call("rows", word=KEY), call("many"), call("draw", content=KEY)]
    ask(store, f"{'x' * 190} {KEY}", calls, f"It is {KEY}.", tools=[rows, many, draw])
    stored = all_bytes(store.path.parent)
    for form in (KEY[:8], KEY.encode().hex(), "31415926535"):
        assert form.encode() not in stored
    assert store.load().messages[-1].text == "It is [hidden]."


@pytest.mark.parametrize(
    "question",
    [
        "Why does postgresql://ann:{}@db/shop fail?",
        "Try password={} and api_key: {}",
        "My password is {}. Does it work?",
        "数据库的密码是{}，能连上吗",
        "Send Bearer {}",
    ],
)
def test_a_typed_secret_is_hidden_where_the_model_repeats_it(store, question):
    conversation = ask(store, question.format(KEY, KEY), call("draw", content=KEY), f"{KEY} works.")
    ask(store, "Again?", f"Yes, {KEY}.", conversation=conversation)
    assert KEY.encode() not in all_bytes(store.path.parent)
    assert store.load().messages[0].text == question.format("[hidden]", "[hidden]")


@pytest.mark.parametrize(
    "question",
    [
        "Show order_key = 10023456",
        "Join on orders.customer_key = customers.customer_key",
        "Whose password is expired?",
        "密码是什么",
    ],
)
def test_ordinary_questions_stay_whole(question):
    assert hide_in_question(question) == question


def test_sql_that_only_looks_secret_stays_whole(store):
    sql = "SELECT 1 FROM t WHERE token = 'abcdefgh'"
    ask(store, "Go", call("draw", content=sql), "Done.")
    assert store.load().steps["r1"].arguments == {"content": sql}


def test_marks_follow_their_figures():
    text = f"{KEY} has 12 rows"
    figures = (Figure("77", 14, 16), Figure("12", 21, 23))
    hidden = Hider([KEY]).message(AssistantMessage(text, figures=figures))
    assert marked(hidden.text, hidden.figures) == "[hidden] has 12 [unchecked] rows"


@given(st.lists(st.sampled_from(["a", "word", "销售", "12", "token=" + KEY, "[hidden]"])))
def test_exactly_the_typed_values_are_found(words):
    assert set(typed_secrets(" ".join(words))) == ({KEY} if "token=" + KEY in words else set())
