import json
import os
import signal
import subprocess
import sys
import threading
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from deskhand.core import secrets
from deskhand.models import local
from tests.models.local import tiny_model
from tests.models.local.support import (
    answer,
    chat,
    post,
    refusal,
    request,
    start,
    wait_until,
    write_gguf,
)

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def server(tiny_gguf):
    return start(str(tiny_gguf))


def status_of(server, path, body=None, key=None):
    try:
        with request(server, path, body, key) as response:
            return response.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


def test_it_is_private(server):
    assert server.base_url.startswith("http://127.0.0.1:")
    assert status_of(server, "/completion", {"prompt": "a"}, key="wrong") == 401
    assert status_of(server, "/") == 404
    assert server.api_key not in secrets.hide_known(server.api_key) + repr(server)


@linux_only
def test_the_key_is_not_in_the_process_list(server):
    for name in ("cmdline", "environ"):
        assert (
            server.api_key.encode() not in Path(f"/proc/{server.process.pid}/{name}").read_bytes()
        )


def test_threads_share_one_server_for_each_context(tiny_gguf, server):
    with ThreadPoolExecutor() as pool:
        servers = list(pool.map(lambda _: start(str(tiny_gguf), context_tokens=1024), range(4)))
    assert len(set(map(id, servers))) == 1
    assert (servers[0].context_tokens, server.context_tokens) == (1024, 8192)
    assert servers[0].api_key != server.api_key


def test_the_context_is_never_more_than_the_model_knows(tiny_gguf):
    assert start(str(tiny_gguf), context_tokens=10**9).context_tokens == tiny_model.TRAINED_CONTEXT


def test_a_dead_server_is_replaced(tiny_gguf, server):
    os.kill(server.process.pid, signal.SIGTERM)
    wait_until(lambda: not server.alive())
    replacement = start(str(tiny_gguf))
    assert answer(replacement, "Hello") == "a"
    local.stop_all()
    assert not replacement.alive()


def test_grammars_and_schemas_bind_the_answer(server):
    assert answer(server, "Hello", grammar='root ::= "技术部"') == "技术部"
    schema = {"type": "json_schema", "json_schema": {"schema": {"enum": ["calculator"]}}}
    text = answer(server, "Hello", grammar=None, response_format=schema, max_tokens=200)
    assert '"calculator"' in text


def streaming(grammar):
    return {
        "messages": [{"role": "user", "content": "Hello"}],
        "grammar": grammar,
        "stream": True,
        "stream_options": {"include_usage": True},
    }


def test_a_stream_ends_with_usage(server):
    with request(server, "/v1/chat/completions", streaming('root ::= "abc"')) as response:
        *_, last, done = [line[6:].strip() for line in response if line.startswith(b"data: ")]
    assert (json.loads(last)["usage"]["completion_tokens"], done) == (4, b"[DONE]")


def test_hanging_up_stops_generation(server):
    endless = streaming('root ::= "a" root')
    with request(server, "/v1/chat/completions", endless) as response:
        response.readline()
    began = time.monotonic()
    assert answer(server, "Next") == "a"
    # Filling the context takes several times as long.
    assert time.monotonic() - began < 3


@pytest.mark.parametrize("shared", [0, 400])
def test_prompts_that_take_turns_are_each_remembered(server, shared):
    prefixes = ["s" * shared + letter * 300 for letter in "ABC"]
    for prefix in prefixes:
        chat(server, prefix + " first")
    for prefix in prefixes * 2:
        usage = chat(server, prefix + " second")["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] >= len(prefix)


def test_a_system_message_left_open_is_closed(tmp_path):
    template = (
        r"""{{- "<|im_start|>system\n" -}}
        {%- if xml_tools or python_tools or tools -%}
          {{- "\n\n" -}}
          {{- "<|im_end|>\n" -}}
        {%- endif -%}"""
        + tiny_model.CHATML
    )
    server = start(str(write_gguf(tmp_path, tiny_model.repository(template=template))))
    tool = {"type": "function", "function": {"name": "f", "description": "", "parameters": {}}}
    for tools in ([], [tool]):
        messages = [{"role": "user", "content": "Hi"}]
        prompt = post(server, "/apply-template", messages=messages, tools=tools)["prompt"]
        assert prompt.partition("<|im_start|>user")[0].count("<|im_end|>") == 1


@pytest.mark.parametrize("kept_bytes", [4, 1000, -1000])
def test_a_cut_file_is_called_damaged(tiny_gguf, tmp_path, kept_bytes):
    (tmp_path / "cut.gguf").write_bytes(tiny_gguf.read_bytes()[:kept_bytes])
    assert "cut.gguf' is damaged" in refusal(str(tmp_path / "cut.gguf"))


@pytest.mark.parametrize("context", [0, -1, 2**31])
def test_an_impossible_context_is_refused(tiny_gguf, context):
    assert "context_tokens" in refusal(str(tiny_gguf), context_tokens=context)


def test_a_cancelled_load_can_be_tried_again(tiny_gguf):
    cancelled = threading.Event()
    options = {"report": lambda event: cancelled.set(), "cancelled": cancelled}
    assert "cancelled" in refusal(str(tiny_gguf), context_tokens=768, **options)
    assert start(str(tiny_gguf), context_tokens=768).alive()


def test_nothing_is_imported_from_the_current_folder(tiny_gguf, tmp_path, monkeypatch):
    for module in ("json", "xllamacpp", "sitecustomize"):
        (tmp_path / f"{module}.py").write_text("raise SystemExit('imported')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ".")
    assert start(str(tiny_gguf), context_tokens=256).alive()


OWNER = """
import os, signal, sys, threading, time
from deskhand.models import local
server = local.start(sys.argv[1], context_tokens=512, report=id, cancelled=threading.Event())
signal.signal(signal.SIGINT, signal.SIG_IGN)
os.killpg(0, signal.SIGINT)  # as Ctrl-C does
if os.fork():
    time.sleep(0.3)
    print(server.process.pid, server.alive(), flush=True)
sys.stdin.read()
"""


def has_ended(pid):
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return True


@linux_only
def test_it_survives_ctrl_c_but_not_its_owner(tiny_gguf):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", OWNER, tiny_gguf]
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as owner:
        pid, alive = owner.stdout.readline().split()
        assert alive == "True"
        owner.kill()  # its fork lives on
        wait_until(lambda: has_ended(pid))


@linux_only
def test_too_little_memory_is_explained(tmp_path):
    config = json.dumps(tiny_model.config("llama") | {"max_position_embeddings": 2**31}).encode()
    path = write_gguf(tmp_path, tiny_model.repository() | {"config.json": config})
    code = """
import resource, sys
from tests.models.local.support import refusal
resource.setrlimit(resource.RLIMIT_AS, (2**33, 2**33))
print(refusal(sys.argv[1], context_tokens=2**31 - 256))
"""
    root = Path(__file__).parents[3]
    output = subprocess.check_output([sys.executable, "-c", code, path], text=True, cwd=root)
    assert "not enough memory" in output
