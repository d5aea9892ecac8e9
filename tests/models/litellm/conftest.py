import os
import socket

import pytest

from tests.models.litellm.fakes import Claude, Gemini, ProviderServer

KEY = "key-of-the-provider"
MODELS = {Claude: "anthropic/claude-sonnet-4-6", Gemini: "gemini/gemini-3.5-flash"}


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    look_up, strays = socket.getaddrinfo, []

    def guarded(host, *rest, **options):
        if host != "127.0.0.1":
            strays.append(host)
            raise OSError(f"{host} isn't loopback")
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("ANTHROPIC_", "GEMINI_", "AZURE_")):
            monkeypatch.delenv(name)
    yield
    assert strays == []


@pytest.fixture
def provider(monkeypatch):
    with ProviderServer() as running:
        for name, path in (("ANTHROPIC", ""), ("GEMINI", "/v1beta")):
            monkeypatch.setenv(f"DESKHAND_{name}_URL", running.url.removesuffix("/v1") + path)
            monkeypatch.setenv(f"{name}_API_KEY", KEY)
        yield running


@pytest.fixture(params=[Claude, Gemini])
def say(request):
    return request.param


@pytest.fixture
def model(say):
    return {"name": MODELS[say], "base_url": None}
