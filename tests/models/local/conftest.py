import threading

import pytest

from deskhand.models import local
from tests.models.local.fake_hub import FakeHub
from tests.models.local.support import write_gguf


@pytest.fixture(scope="session")
def tiny_gguf(tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module", autouse=True)
def _stop_servers():
    yield
    local.stop_all()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DESKHAND_MODEL_CACHE", str(tmp_path / "模型 cache"))
    yield tmp_path / "模型 cache"
    local.stop_all()


@pytest.fixture
def hub(cache, tmp_path, monkeypatch):
    """An empty cache, and an empty hub that HF_ENDPOINT points to."""
    with FakeHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("HF_TOKEN", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        yield server
        server.released.set()
        server.shutdown()
