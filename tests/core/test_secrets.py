import pytest
from hypothesis import given
from hypothesis import strategies as st

from deskhand.core import secrets

PLACES = [
    "mysql://ann:{}@db/shop",
    "GET /weather?q=a&appid={}&units=metric",
    "Authorization: Bearer {}",
    "{{'api_key': '{}'}}",
    "host=db password={} user=ann",
    "token={}",
    "{{'token': '{}'}}",
    "X-API-Key: {}",
    "Authorization: Basic {}",
    "https://x/api?access_key={}",
    "password: {}",
    "password='a long {} phrase'",
    "ghp_{}",
    "Incorrect API key provided: sk-{}",
]


@given(st.sampled_from(PLACES), st.from_regex(r"[A-Za-z0-9_-]{16,40}", fullmatch=True))
def test_secrets_are_hidden_where_errors_put_them(place, secret):
    assert secret not in secrets.redact(place.format(secret))


def test_a_password_may_hold_an_at_sign():
    assert secrets.redact("pg://ann:p@ss;w@db/x") == "pg://ann:[hidden]@db/x"


@pytest.mark.parametrize(
    "text",
    ["no such column: password", "Wrong password: try again", "http://db:5432/a@b", "task-1"],
)
def test_ordinary_errors_are_left_alone(text):
    assert secrets.redact(text) == text
