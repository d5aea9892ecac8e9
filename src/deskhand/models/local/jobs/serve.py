"""The job that runs llama.cpp's OpenAI-compatible server until the parent ends."""

import json
import threading
import urllib.request
from pathlib import Path
from typing import Any

import xllamacpp  # type: ignore[import-untyped]

from deskhand.models.local.jobs.link import Link, run
from deskhand.models.local.jobs.template import mended_template

_MIB = 2**20
_PROMPT_CACHE_MIB = 2048


def serve(link: Link, path: str, name: str, context: int, key: str) -> None:
    params = xllamacpp.CommonParams()
    params.model.path = path
    params.model_alias = {name}
    params.n_ctx = context
    if template := mended_template(Path(path)):
        params.chat_template = template
    _keep_private(params, key)
    _tune(params)
    server = xllamacpp.Server(params)
    address = server.listening_address
    link.result(address=address, context=min(context, _real_context(address, key)))
    threading.Event().wait()


def _keep_private(params: Any, key: str) -> None:
    params.hostnames = ["127.0.0.1"]
    params.port = 0  # the system picks one as it binds, so there is no race
    params.api_keys = [key]
    params.ui = False
    params.endpoint_slots = False
    params.offline = True


def _tune(params: Any) -> None:
    # By default llama.cpp puts on a GPU as many layers as fit.
    memory = min(device["memory_total"] for device in xllamacpp.get_device_info())
    params.cache_ram_mib = min(_PROMPT_CACHE_MIB, memory // _MIB // 8)


def _real_context(address: str, key: str) -> int:
    request = urllib.request.Request(f"{address}/props", headers={"Authorization": f"Bearer {key}"})
    without_proxies = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxies.open(request) as response:
        return int(json.load(response)["default_generation_settings"]["n_ctx"])


if __name__ == "__main__":
    run(serve)
