import os

import pytest

from deskhand import Agent, Model, Tool
from deskhand.apps.batch import setups
from deskhand.core.settings import Settings
from deskhand.tools import Calculator


def changed(one, other):
    return setups.differences(setups.fingerprint(*one), setups.fingerprint(*other))


def agent(tools=(), key="first-key-1234", temperature=None, **options):
    model = Model("m", base_url="http://127.0.0.1:1/v1", api_key=key, temperature=temperature)
    return Agent(model, tools, **options), None


def machine(folder, data="n\n1\n", secret="first-secret"):
    folder.mkdir()
    (folder / "data.csv").write_text(data)
    server = {
        "command": str(folder / "serve"),
        "args": ["--token", secret, f"--api-key={secret}"],
        "env": {"KEY": secret},
        "cwd": str(folder),
    }
    settings = Settings(
        db=[str(folder / "data.csv"), f"postgresql://me:{secret}@host/shop"],
        mcp_servers={"files": server},
        searxng_url=f"https://me:{secret}@host",
    )
    return agent()[0], setups.of_settings(settings)


def test_other_folders_times_and_keys_are_no_change(tmp_path, monkeypatch):
    monkeypatch.setattr(setups, "_MOST_HASHED_BYTES", 0)
    here, there = machine(tmp_path / "a"), machine(tmp_path / "b", secret="second-secret")
    os.utime(tmp_path / "b" / "data.csv", (0, 0))
    assert not changed(here, there)
    assert not changed(agent(), agent(key="second-key-1234"))
    assert "first-secret" not in repr(here[1])


def test_a_source_with_other_contents_is_a_change(tmp_path):
    assert changed(machine(tmp_path / "a"), machine(tmp_path / "b", "n\n2\n")) == "db"


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"temperature": 1}, "the model's temperature"),
        ({"max_turns": 2}, "max_turns"),
        ({"instructions": lambda run: "Be brief."}, "instructions"),
        ({"tools": [Calculator()]}, "the tool calculator"),
    ],
)
def test_a_difference_is_named(options, name):
    assert changed(agent(), agent(**options)) == name


def test_a_tool_with_other_code_or_approval_is_a_change():
    def one():
        return 1

    def two():
        return 2

    first, second = ([Tool.from_function(f, "rate", "The rate.")] for f in (one, two))
    assert changed(agent(first), agent(second)) == "the tool rate"
    assert changed(agent(first), agent(first, allow=["rate"])) == "the tool rate"
