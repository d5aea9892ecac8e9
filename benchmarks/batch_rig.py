"""What the batch benchmarks share: rows, a scripted model on loopback, and a check of the answers.

Each row asks for a product. The model has the calculator work it out and then states it, which is
two requests and a tool call. Or it only repeats the row's number, in one request.
"""

import asyncio
import json
import os
import random
import re
import sys
import threading
from pathlib import Path

from aiohttp import web

#: Of the logarithm. Nine requests in ten take between 0.6 and 1.6 times the median.
_SPREAD = 0.3


class ScriptedServer:
    """`latency` is the median seconds of a request. A row's delays are the same in every run."""

    def __init__(self, latency: float, *, calls_a_tool: bool = True) -> None:
        self.latency, self.calls_a_tool, self.requests = latency, calls_a_tool, 0
        self._loop = asyncio.new_event_loop()
        app = web.Application()
        app.add_routes([web.post("/v1/chat/completions", self._complete)])
        self._runner = web.AppRunner(app, access_log=None)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def command(self, *words: object) -> list[str]:
        url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        flags = ["--model", "scripted", "--base-url", url, "--tools", "calculator"]
        return [sys.executable, "-m", "deskhand", *map(str, words), *flags]

    async def _complete(self, request: web.Request) -> web.Response:
        self.requests += 1
        messages = (await request.json())["messages"]
        asked = next(message["content"] for message in messages if message["role"] == "user")
        number = re.search(r"What is (\d+) times 7", asked)[1]
        if results := [message["content"] for message in messages if message["role"] == "tool"]:
            message, finish = {"content": f"It is {results[0]}."}, "stop"
        elif not self.calls_a_tool:
            message, finish = {"content": f"It is {number}."}, "stop"
        else:
            arguments = json.dumps({"expression": f"{number} * 7"})
            function = {"name": "calculator", "arguments": arguments}
            calls = [{"id": "call_1", "type": "function", "function": function}]
            message, finish = {"content": None, "tool_calls": calls}, "tool_calls"
        chance = random.Random(f"{number} {finish}")
        await asyncio.sleep(self.latency * chance.lognormvariate(0, _SPREAD))
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
        usage = {"prompt_tokens": 400, "completion_tokens": 20}
        return web.json_response({"choices": [choice], "usage": usage})

    def check(self, out: Path, rows: int) -> None:
        """Exit unless each row has its own answer, in order, and no request was repeated."""
        answers = [json.loads(line)["answer"] for line in out.read_text("utf-8").splitlines()]
        factor = 7 if self.calls_a_tool else 1
        if answers != [f"It is {number * factor}." for number in range(rows)]:
            sys.exit(f"The answers are wrong. They begin: {answers[:3]}")
        requests, self.requests = self.requests, 0
        if requests != rows * (1 + self.calls_a_tool):
            sys.exit(f"{rows:,} rows took {requests:,} requests.")


def write_rows(folder: Path, rows: int) -> Path:
    path = folder / f"rows-{rows}.jsonl"
    records = ({"id": f"row-{n}", "question": f"What is {n} times 7?"} for n in range(rows))
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def environment(folder: Path) -> dict[str, str]:
    """With none of the user's own settings."""
    others = {name: value for name, value in os.environ.items() if not name.startswith("DESKHAND_")}
    return others | {"DESKHAND_HOME": str(folder / "home")}
